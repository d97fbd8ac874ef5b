/* Reads and makes the Python objects of an eager call, straight from and in their `__slots__`. */
#include "dispatch.h"

#include <structmember.h>

enum { SCOPE, OPERAND, OUTPUT, RAW_OP, VARIABLE, SESSION, OPERATION, LEDGER, VERSION, CLASSES };
static PyTypeObject *classes[CLASSES];
static PyObject *default_scope, *get_entered, *get_recording, *sequence, *lent_version;
static PyObject *stale_name, *step_name, *acquire_name, *release_name;

enum { ITS_LEDGER, IS_CLOSED, GATE, BASE_SCOPE, SCOPE_ENV, OUTPUT_OPERATION, OUTPUT_INDEX, WRAPPED,
       HANDLE, ITS_SCOPE, OP_DEF, ATTRS, SEQUENCE, VALUES, SOURCES, INPUTS, LINEAGE, ITS_VERSION,
       COUNT, FIELD_COUNT };

static struct {
  int owner;
  const char *name;
  Py_ssize_t offset;
} fields[FIELD_COUNT] = {
    [GATE] = {LEDGER, "gate", 0},
    [IS_CLOSED] = {LEDGER, "is_closed", 0},
    [ITS_LEDGER] = {SESSION, "_ledger", 0},
    [BASE_SCOPE] = {SESSION, "_base_scope", 0},
    [SCOPE_ENV] = {SCOPE, "env", 0},
    [OUTPUT_OPERATION] = {OUTPUT, "_operation", 0},
    [OUTPUT_INDEX] = {OUTPUT, "_index", 0},
    [WRAPPED] = {RAW_OP, "_operation", 0},
    [HANDLE] = {VARIABLE, "_handle", 0},
    [ITS_SCOPE] = {OPERATION, "_scope", 0},
    [OP_DEF] = {OPERATION, "_op_def", 0},
    [ATTRS] = {OPERATION, "_attrs", 0},
    [SEQUENCE] = {OPERATION, "_sequence", 0},
    [VALUES] = {OPERATION, "_values", 0},
    [SOURCES] = {OPERATION, "_sources", 0},
    [INPUTS] = {OPERATION, "_inputs", 0},
    [LINEAGE] = {OPERATION, "_lineage", 0},
    [ITS_VERSION] = {OPERATION, "_version", 0},
    [COUNT] = {VERSION, "count", 0},
};

#define FIELD(object, field) (*(PyObject **)((char *)(object) + fields[field].offset))

static bool is_a(PyObject *object, int kind) {
  return object && PyObject_TypeCheck(object, classes[kind]);
}

static Py_ssize_t offset_of(PyTypeObject *type, const char *name) {
  for (; type; type = PyType_GetSlot(type, Py_tp_base))
    for (PyMemberDef *each = PyType_GetSlot(type, Py_tp_members); each && each->name; each++)
      if (strcmp(each->name, name) == 0) return each->offset;
  return 0;
}

PyObject *ow_bind_objects(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *given;
  if (!PyArg_ParseTuple(arguments, "OOOOOO", &given, &default_scope, &get_entered, &get_recording,
                        &sequence, &lent_version))
    return NULL;
  for (int i = 0; i < CLASSES; i++)
    if (!(classes[i] = (PyTypeObject *)PyTuple_GetItem(given, i))) return NULL;
  Py_INCREF(arguments); /* for good */
  for (int i = 0; i < FIELD_COUNT; i++)
    if (!(fields[i].offset = offset_of(classes[fields[i].owner], fields[i].name)))
      return PyErr_Format(PyExc_TypeError, "%R has no slot %s", classes[fields[i].owner],
                          fields[i].name);
  const bool succeeded = (stale_name = PyUnicode_InternFromString("is_stale")) &&
                         (step_name = PyUnicode_InternFromString("step")) &&
                         (acquire_name = PyUnicode_InternFromString("acquire")) &&
                         (release_name = PyUnicode_InternFromString("release"));
  return succeeded ? Py_NewRef(Py_None) : NULL;
}

static bool is_fresh(PyObject *operation) {
  PyObject *is_stale = PyObject_GetAttr(operation, stale_name);
  Py_XDECREF(is_stale);
  return is_stale == Py_False;
}

static PyObject *locate(PyObject *operand, Py_ssize_t *index) {
  *index = 0;
  if (is_a(operand, RAW_OP)) return is_a(operand, OPERAND) ? FIELD(operand, WRAPPED) : NULL;
  PyObject *output = is_a(operand, VARIABLE) ? FIELD(operand, HANDLE) : operand;
  if (!is_a(output, OUTPUT) || !FIELD(output, OUTPUT_INDEX)) return NULL;
  *index = PyNumber_AsSsize_t(FIELD(output, OUTPUT_INDEX), NULL);
  return FIELD(output, OUTPUT_OPERATION);
}

PyObject *ow_operation_of(PyObject *operand) {
  Py_ssize_t index;
  return locate(operand, &index);
}

PyObject *ow_array_of(PyObject *operand, PyObject **env) {
  Py_ssize_t index;
  PyObject *operation = locate(operand, &index);
  if (!is_a(operation, OPERATION)) return NULL;
  if (Py_TYPE(operation) != classes[OPERATION] && !is_fresh(operation)) return NULL;
  *env = FIELD(FIELD(operation, ITS_SCOPE), SCOPE_ENV);
  PyObject *array = PyTuple_GetItem(FIELD(operation, VALUES), index);
  return array && PyArray_Check(array) ? array : NULL;
}

PyObject *ow_env_of(PyObject *scope) { return is_a(scope, SCOPE) ? FIELD(scope, SCOPE_ENV) : NULL; }

bool ow_simply_runs(PyObject *env) {
  if (!is_a(env, SESSION) || FIELD(FIELD(env, ITS_LEDGER), IS_CLOSED) != Py_False) return false;
  PyObject *sessions = PyObject_CallNoArgs(get_recording);
  const bool is_unrecorded = sessions && PyTuple_Size(sessions) == 0;
  Py_XDECREF(sessions);
  return is_unrecorded;
}

PyObject *ow_new_current_scope(PyObject *env) {
  PyObject *entered = PyObject_CallNoArgs(get_entered);
  if (!entered) return NULL;
  const Py_ssize_t count = PyTuple_Size(entered);
  PyObject *scope = count ? PyTuple_GetItem(entered, count - 1) : default_scope;
  const bool fits = !env || ow_env_of(scope) == env;
  scope = Py_NewRef(fits ? scope : FIELD(env, BASE_SCOPE));
  Py_DECREF(entered);
  return scope;
}

PyObject *ow_new_operation(PyObject *scope, PyObject *op_def, PyObject *attrs, PyObject *values,
                           PyObject *sources, PyObject *inputs) {
  PyObject *operation = PyType_GenericAlloc(classes[OPERATION], 0);
  if (!operation) return NULL;
  FIELD(operation, ITS_SCOPE) = Py_NewRef(scope);
  FIELD(operation, OP_DEF) = Py_NewRef(op_def);
  FIELD(operation, ATTRS) = Py_NewRef(attrs);
  FIELD(operation, VALUES) = Py_NewRef(values);
  FIELD(operation, SOURCES) = Py_NewRef(sources);
  FIELD(operation, INPUTS) = Py_NewRef(inputs);
  FIELD(operation, LINEAGE) = Py_NewRef(Py_None);
  FIELD(operation, ITS_VERSION) = Py_NewRef(Py_None);
  if (!(FIELD(operation, SEQUENCE) = PyObject_CallNoArgs(sequence))) Py_CLEAR(operation);
  return operation;
}

PyObject *ow_new_wrapper(PyObject *cls, PyObject *operation) {
  if (!PyType_Check(cls) || !PyType_IsSubtype((PyTypeObject *)cls, classes[RAW_OP]))
    return PyErr_Format(PyExc_TypeError, "%R is not the class of an op", cls);
  PyObject *wrapper = PyType_GenericAlloc((PyTypeObject *)cls, 0);
  if (wrapper) FIELD(wrapper, WRAPPED) = Py_NewRef(operation);
  return wrapper;
}

PyObject *ow_lineage_of(PyObject *operation) {
  if (!is_a(operation, OPERATION)) return PyErr_Format(PyExc_TypeError, "it is not eager");
  if (FIELD(operation, LINEAGE) != Py_None) return FIELD(operation, LINEAGE);
  PyObject *array = PyTuple_GetItem(FIELD(operation, VALUES), 0);
  PyObject *made = array ? ow_new_lineage(array, FIELD(operation, SOURCES)) : NULL;
  if (!made) return NULL;
  if (FIELD(operation, LINEAGE) != Py_None) { /* a finalizer has let another thread run */
    Py_DECREF(made);
    return FIELD(operation, LINEAGE);
  }
  Py_DECREF(Py_None);
  return FIELD(operation, LINEAGE) = made;
}

PyObject *ow_new_step(PyObject *scope) {
  PyObject *gate = FIELD(FIELD(FIELD(scope, SCOPE_ENV), ITS_LEDGER), GATE);
  PyObject *step = PyObject_CallMethodObjArgs(gate, step_name, NULL);
  PyObject *is_held = step ? PyObject_CallMethodObjArgs(step, acquire_name, NULL) : NULL;
  if (!is_held) Py_CLEAR(step);
  Py_XDECREF(is_held);
  return step;
}

void ow_end_step(PyObject *step) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  Py_XDECREF(PyObject_CallMethodObjArgs(step, release_name, NULL));
  PyErr_Restore(type, value, traceback);
  Py_DECREF(step);
}

static void replace(PyObject **field, PyObject *value) {
  PyObject *old = *field;
  *field = value;
  Py_DECREF(old);
}

bool ow_count_change(PyObject *operation, const ow_input *state) {
  PyObject *own = state->operand ? FIELD(ow_operation_of(state->operand), ITS_VERSION) : Py_None;
  PyObject *version = own == Py_None
                          ? PyObject_CallFunctionObjArgs(lent_version, state->value, NULL)
                          : Py_NewRef(own);
  if (!version) return false;
  replace(&FIELD(operation, ITS_VERSION), version);
  if (version == Py_None) return true;
  PyObject *count = PyLong_FromLongLong(PyLong_AsLongLong(FIELD(version, COUNT)) + 1);
  if (count) replace(&FIELD(version, COUNT), count);
  return count != NULL;
}
