/* The `_dispatch` module: runs prepared calls on Python objects. See _dispatch.pyi. */
#define OW_IMPORTS_NUMPY
#include "dispatch.h"

/* The members of a `Shortcut`, in runtime/core/calls/cache.py. */
enum {
  SHORTCUT_ATTRS,
  SHORTCUT_ADDRESS,
  SHORTCUT_DTYPES,
  SHORTCUT_IN_PYTHON,
  SHORTCUT_SOURCES,
  SHORTCUT_SIZES
};

const ow_exports *ow_native;
static PyObject *calls; /* the cache, which runtime/core/calls/cache.py fills */
static PyObject *definition_name;

static PyArrayObject *as_array(PyObject *object) { return (PyArrayObject *)object; }

static PyObject *first_state(const ow_call *call, const ow_input *inputs) {
  int slot = 0;
  while (call->slots[slot].role != OW_STATE) slot++;
  return inputs[slot].value;
}

/* Returns the outputs, with None for now where the body decides the size. */
static PyObject *start_outputs(const ow_call *call, PyObject *dtypes, const ow_input *inputs,
                               char **data, ow_sized_output **sized) {
  const int first = call->input_count, count = call->slot_count - first;
  PyObject *outputs = PyTuple_New(count);
  for (int i = 0; outputs && i < count; i++) {
    const ow_slot *slot = &call->slots[first + i];
    PyObject *output;
    if (slot->role == OW_SIZED_OUTPUT) {
      if (!*sized) *sized = PyMem_Calloc(count, sizeof **sized);
      output = *sized ? Py_NewRef(Py_None) : PyErr_NoMemory();
    } else if (slot->role == OW_STATE_OUTPUT) {
      output = Py_NewRef(first_state(call, inputs));
    } else {
      PyObject *dtype = PyTuple_GetItem(dtypes, first + i);
      output = ow_new_array(dtype, slot->itemsize, slot->rank, slot->shape);
    }
    if (!output) {
      Py_CLEAR(outputs);
      break;
    }
    data[first + i] = output == Py_None ? (char *)&(*sized)[i] : PyArray_BYTES(as_array(output));
    PyTuple_SetItem(outputs, i, output);
  }
  return outputs;
}

/* Moves what the body allocated into arrays. */
static bool finish_outputs(const ow_call *call, PyObject *dtypes, PyObject *outputs,
                           ow_sized_output *sized) {
  bool succeeded = true;
  for (int i = 0, slot = call->input_count; slot < call->slot_count; i++, slot++) {
    if (call->slots[slot].role != OW_SIZED_OUTPUT) continue;
    if (succeeded) {
      PyObject *array = ow_adopt_output(PyTuple_GetItem(dtypes, slot), &sized[i]);
      succeeded = array && PyTuple_SetItem(outputs, i, array) == 0;
    }
    ow_native->release_buffer(sized[i].data, (size_t)sized[i].bytes);
  }
  return succeeded;
}

/* `data` comes with the inputs' pointers. NULL means an exception, or else a failure in `error`. */
static PyObject *execute(const ow_call *call, PyObject *dtypes, const ow_input *inputs,
                         char **data, ow_error *error) {
  ow_sized_output *sized = NULL;
  PyObject *outputs = start_outputs(call, dtypes, inputs, data, &sized);
  if (outputs) {
    /* Winning the GIL back from a busy thread takes milliseconds. */
    PyThreadState *thread = call->is_brief ? NULL : PyEval_SaveThread();
    const ow_status status = ow_native->run(call, data, error);
    if (thread) PyEval_RestoreThread(thread);
    if (status != OW_OK || (sized && !finish_outputs(call, dtypes, outputs, sized)))
      Py_CLEAR(outputs);
  }
  PyMem_Free(sized);
  return outputs;
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *address, *dtypes, *arrays;
  if (!PyArg_ParseTuple(arguments, "OO!O!", &address, &PyTuple_Type, &dtypes, &PyTuple_Type,
                        &arrays))
    return NULL;
  const ow_call *call = PyLong_AsVoidPtr(address);
  ow_input *inputs = PyMem_Calloc(call->input_count, sizeof *inputs);
  char **data = PyMem_Calloc(call->slot_count, sizeof *data);
  PyObject *result = inputs && data ? NULL : PyErr_NoMemory();
  if (inputs && data) {
    for (int i = 0; i < call->input_count; i++) {
      inputs[i].value = PyTuple_GetItem(arrays, i);
      data[i] = PyArray_BYTES(as_array(inputs[i].value));
    }
    ow_error error = {0};
    result = execute(call, dtypes, inputs, data, &error);
    if (!result && !PyErr_Occurred())
      result = PyBytes_FromStringAndSize((const char *)&error, sizeof error);
  }
  PyMem_Free(inputs);
  PyMem_Free(data);
  return result;
}

static PyObject *run_directly(const ow_call *call, PyObject *dtypes, const ow_input *inputs) {
  if (call->slot_count > OW_KEYED_TENSORS) return NULL;
  char *data[OW_KEYED_TENSORS];
  ow_value numbers[OW_KEYED_TENSORS];
  for (int i = 0; i < call->input_count; i++) {
    PyObject *input = inputs[i].value;
    const bool is_number = PyFloat_CheckExact(input) || !PyArray_Check(input);
    data[i] = is_number ? (char *)&numbers[i] : PyArray_BYTES(as_array(input));
    if (is_number && !ow_store_number(input, call->slots[i].dtype, data[i])) return NULL;
  }
  ow_error error;
  return execute(call, dtypes, inputs, data, &error);
}

/* Replaces the numbers that make up input `i`, or its empty list, by one array. */
static bool pack_numbers(ow_signature *signature, int i, const ow_slot *slot, PyObject *dtype) {
  ow_input *numbers = &signature->inputs[i];
  PyObject *array = ow_new_array(dtype, slot->itemsize, slot->rank, slot->shape);
  for (int64_t k = 0; array && k < slot->size; k++) {
    char *element = PyArray_BYTES(as_array(array)) + k * slot->itemsize;
    if (!ow_store_number(numbers[k].value, slot->dtype, element)) Py_CLEAR(array);
  }
  if (!array) return false;
  const int count = (int)ow_larger(1, slot->size);
  for (int k = 0; k < count; k++) Py_DECREF(numbers[k].value);
  numbers[0].value = array;
  signature->input_count -= count - 1;
  memmove(numbers + 1, numbers + count, (signature->input_count - i - 1) * sizeof *numbers);
  return true;
}

/* Leaves one input for each slot: an array, or with `keeps_scalars` perhaps a number. */
static bool pack_inputs(ow_signature *signature, const ow_call *call, PyObject *dtypes,
                        bool keeps_scalars) {
  for (int i = 0; i < call->input_count; i++) {
    const ow_slot *slot = &call->slots[i];
    if ((keeps_scalars && slot->rank == 0) || PyArray_Check(signature->inputs[i].value)) continue;
    if (!pack_numbers(signature, i, slot, PyTuple_GetItem(dtypes, i))) return false;
  }
  return true;
}

/* For each slot its array, or with `as_given` the operand that holds it, if one does. */
static PyObject *list_inputs(const ow_signature *signature, bool as_given) {
  PyObject *listed = PyTuple_New(signature->input_count);
  for (int i = 0; listed && i < signature->input_count; i++) {
    const ow_input *input = &signature->inputs[i];
    PyObject *item = as_given && input->operand ? input->operand : input->value;
    PyTuple_SetItem(listed, i, Py_NewRef(item));
  }
  return listed;
}

/* Exceptions pass through: a Python body with side effects must not get a second try. */
static PyObject *run_in_python(PyObject *function, const ow_signature *signature) {
  PyObject *arrays = list_inputs(signature, false);
  PyObject *outputs = arrays ? PyObject_CallFunctionObjArgs(function, arrays, NULL) : NULL;
  Py_XDECREF(arrays);
  return outputs;
}

typedef struct {
  PyObject *shortcut;
  ow_signature *signature;
  bool keeps_inputs;
} request;

/* Returns the outputs. */
static void *run_call(const ow_call *call, void *context) {
  const request *asked = context;
  PyObject *shortcut = asked->shortcut;
  ow_signature *signature = asked->signature;
  PyObject *dtypes = PyTuple_GetItem(shortcut, SHORTCUT_DTYPES);
  PyObject *function = PyTuple_GetItem(shortcut, SHORTCUT_IN_PYTHON);
  const bool is_direct = function == Py_None;
  if (!pack_inputs(signature, call, dtypes, is_direct && !asked->keeps_inputs)) return NULL;
  const ow_input *inputs = signature->inputs;
  PyObject *outputs =
      is_direct ? run_directly(call, dtypes, inputs) : run_in_python(function, signature);
  for (Py_ssize_t i = 0; outputs && i < Py_SIZE(outputs); i++) {
    PyObject *output = PyTuple_GetItem(outputs, i);
    if (!call->has_state || output != first_state(call, inputs))
      PyArray_CLEARFLAGS(as_array(output), NPY_ARRAY_WRITEABLE);
  }
  return outputs;
}

/* Runs the shortcut's call, or a copy of it that has the signature's sizes. */
static PyObject *run_shortcut(PyObject *shortcut, const ow_call *call, ow_signature *signature,
                              bool keeps_inputs) {
  PyObject *sizes = PyTuple_GetItem(shortcut, SHORTCUT_SIZES);
  const int64_t *own = sizes == Py_None ? NULL : (const int64_t *)PyArray_DATA(as_array(sizes));
  request asked = {shortcut, signature, keeps_inputs};
  if (!own || memcmp(own, signature->sizes, signature->size_count * sizeof *own) == 0)
    return run_call(call, &asked);
  const ow_new_sizes others = {signature->size_count, own, signature->sizes, NULL};
  return ow_native->with_sizes(call, &others, run_call, &asked);
}

static PyObject *list_sources(PyObject *slots, const ow_input *inputs) {
  PyObject *sources = PyTuple_New(Py_SIZE(slots));
  for (Py_ssize_t i = 0; sources && i < Py_SIZE(slots); i++) {
    PyObject *operand = inputs[PyLong_AsLong(PyTuple_GetItem(slots, i))].operand;
    PyObject *lineage = ow_lineage_of(ow_operation_of(operand));
    if (lineage) PyTuple_SetItem(sources, i, Py_NewRef(lineage));
    else Py_CLEAR(sources);
  }
  return sources;
}

/* The `EagerOperation` of a call. NULL, with no exception, leaves the call to Python. */
static PyObject *take_shortcut(PyObject *shortcut, ow_signature *signature, PyObject *scope,
                               PyObject *op_def, bool keeps_inputs) {
  const ow_call *call = PyLong_AsVoidPtr(PyTuple_GetItem(shortcut, SHORTCUT_ADDRESS));
  PyObject *step = call->has_state ? ow_new_step(scope) : NULL;
  if (call->has_state && !step) return NULL;
  PyObject *values = run_shortcut(shortcut, call, signature, keeps_inputs);
  if (step) ow_end_step(step);
  if (!values) return NULL;
  PyObject *attrs = PyTuple_GetItem(shortcut, SHORTCUT_ATTRS);
  PyObject *sources = list_sources(PyTuple_GetItem(shortcut, SHORTCUT_SOURCES), signature->inputs);
  PyObject *inputs = keeps_inputs ? list_inputs(signature, true) : Py_NewRef(Py_None);
  PyObject *operation =
      sources && inputs ? ow_new_operation(scope, op_def, attrs, values, sources, inputs) : NULL;
  Py_DECREF(values);
  Py_XDECREF(sources);
  Py_XDECREF(inputs);
  /* Backwards, since an update's `out` is its first state. */
  for (int i = call->input_count - 1; call->has_state && operation && i >= 0; i--)
    if (call->slots[i].role == OW_STATE && !ow_count_change(operation, &signature->inputs[i]))
      Py_CLEAR(operation);
  return operation;
}

static PyObject *get_entry(const ow_signature *signature) {
  PyObject *key = ow_signature_key(signature);
  PyObject *entry = key ? PyDict_GetItemWithError(calls, key) : NULL;
  Py_XDECREF(key);
  return entry;
}

/* A list in the cache says that the sizes complete the key, with the values of those inputs. The
 * result is owned, since another thread may drop it from the cache while the call runs. */
static PyObject *look_up(ow_signature *signature) {
  PyObject *entry = get_entry(signature);
  if (entry && PyList_CheckExact(entry))
    entry = ow_sign_details(signature, entry) ? get_entry(signature) : NULL;
  Py_XINCREF(entry);
  return entry;
}

static PyObject *or_none(PyObject *result) {
  return result || PyErr_Occurred() ? result : Py_NewRef(Py_None);
}

static PyObject *run_known(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                           Py_ssize_t count) {
  PyObject *env = count == 5 ? ow_env_of(arguments[0]) : NULL;
  if (!env) return PyErr_Format(PyExc_TypeError, "run_known takes a scope and 4 more arguments");
  PyObject *scope = arguments[0], *op_def = arguments[1], *result = NULL;
  ow_signature signature;
  const bool is_signed = ow_sign(&signature, op_def, arguments[2], arguments[3], env);
  PyObject *shortcut = is_signed ? look_up(&signature) : NULL;
  const bool keeps_inputs = arguments[4] == Py_True;
  if (shortcut) result = take_shortcut(shortcut, &signature, scope, op_def, keeps_inputs);
  Py_XDECREF(shortcut);
  ow_clear_signature(&signature);
  return or_none(result);
}

/* As `run_known`, for a call that is not recorded. `given` is a scope or None. */
static PyObject *run_plain(PyObject *given, PyObject *op_def, PyObject *inputs, PyObject *attrs) {
  PyObject *env = ow_env_of(given), *scope = NULL, *shortcut = NULL, *result = NULL;
  if (given != Py_None && !ow_simply_runs(env)) return NULL;
  ow_signature signature;
  if (ow_sign(&signature, op_def, inputs, attrs, env))
    scope = env ? Py_NewRef(given) : ow_new_current_scope(signature.env);
  if (scope && (env || ow_simply_runs(ow_env_of(scope)))) shortcut = look_up(&signature);
  if (shortcut) result = take_shortcut(shortcut, &signature, scope, op_def, false);
  Py_XDECREF(shortcut);
  Py_XDECREF(scope);
  ow_clear_signature(&signature);
  return result;
}

static PyObject *create(PyObject *otherwise, PyObject *const *arguments, Py_ssize_t count) {
  if (count != 4 && count != 5) return PyErr_Format(PyExc_TypeError, "it takes 4 or 5 arguments");
  PyObject *cls = arguments[0], *scope = arguments[1], *inputs = arguments[2];
  PyObject *attrs = arguments[3], *options = count == 5 ? arguments[4] : NULL;
  PyObject *op_def = PyObject_GetAttr(cls, definition_name);
  if (!op_def) return NULL;
  const bool has_options = options && !(PyTuple_CheckExact(options) && Py_SIZE(options) == 0);
  PyObject *operation = has_options ? NULL : run_plain(scope, op_def, inputs, attrs);
  Py_DECREF(op_def);
  if (PyErr_Occurred()) return NULL;
  if (!operation)
    return PyObject_CallFunctionObjArgs(otherwise, cls, scope, inputs, attrs, options, NULL);
  PyObject *wrapper = ow_new_wrapper(cls, operation);
  Py_DECREF(operation);
  return wrapper;
}

static PyObject *accelerated(PyObject *Py_UNUSED(module), PyObject *function) {
  static PyMethodDef method = {"create", (PyCFunction)(void (*)(void))create, METH_FASTCALL, NULL};
  return PyCFunction_NewEx(&method, function, NULL);
}

static PyObject *operate(PyObject *bound, PyObject *const *arguments, Py_ssize_t count) {
  if (count == 0) return PyErr_Format(PyExc_TypeError, "it takes an op's type first");
  PyObject *cls = PyObject_CallFunctionObjArgs(PyTuple_GetItem(bound, 1), arguments[0], NULL);
  PyObject *inputs = cls ? PyTuple_New(count - 1) : NULL;
  for (Py_ssize_t i = 1; inputs && i < count; i++)
    PyTuple_SetItem(inputs, i - 1, Py_NewRef(arguments[i]));
  PyObject *const given[] = {cls, Py_None, inputs, PyTuple_GetItem(bound, 2)};
  PyObject *result = inputs ? create(PyTuple_GetItem(bound, 0), given, 4) : NULL;
  Py_XDECREF(cls);
  Py_XDECREF(inputs);
  return result;
}

static PyObject *as_operator(PyObject *Py_UNUSED(module), PyObject *arguments) {
  static PyMethodDef method = {"apply", (PyCFunction)(void (*)(void))operate, METH_FASTCALL, NULL};
  PyObject *otherwise, *op_class;
  if (!PyArg_ParseTuple(arguments, "OO", &otherwise, &op_class)) return NULL;
  PyObject *bound = Py_BuildValue("OO{}", otherwise, op_class);
  PyObject *function = bound ? PyCFunction_NewEx(&method, bound, NULL) : NULL;
  Py_XDECREF(bound);
  return function;
}

static PyObject *held(PyObject *Py_UNUSED(module), PyObject *operand) {
  PyObject *env, *array = ow_array_of(operand, &env);
  return or_none(array ? PyTuple_Pack(2, env, array) : NULL);
}

static PyObject *lineage_of(PyObject *Py_UNUSED(module), PyObject *operation) {
  PyObject *lineage = ow_lineage_of(operation);
  return lineage ? Py_NewRef(lineage) : NULL;
}

static PyObject *find(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *op_def, *inputs, *attrs;
  if (!PyArg_ParseTuple(arguments, "OOO", &op_def, &inputs, &attrs)) return NULL;
  ow_signature signature;
  PyObject *entry =
      ow_sign(&signature, op_def, inputs, attrs, Py_None) ? look_up(&signature) : NULL;
  ow_clear_signature(&signature);
  return or_none(entry);
}

static PyObject *make_key(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *op_def, *inputs, *attrs, *env, *slots;
  if (!PyArg_ParseTuple(arguments, "OOOOO", &op_def, &inputs, &attrs, &env, &slots)) return NULL;
  ow_signature signature;
  const bool fits = ow_sign(&signature, op_def, inputs, attrs, env) &&
                    (slots == Py_None || ow_sign_details(&signature, slots));
  ow_clear_signature(&signature);
  return or_none(fits ? ow_signature_key(&signature) : NULL);
}

static PyObject *bind(PyObject *Py_UNUSED(module), PyObject *address) {
  ow_native = PyLong_AsVoidPtr(address);
  return or_none(NULL);
}

static PyMethodDef methods[] = {
    {"accelerated", accelerated, METH_O, NULL},
    {"as_operator", as_operator, METH_VARARGS, NULL},
    {"bind", bind, METH_O, NULL},
    {"bind_objects", ow_bind_objects, METH_VARARGS, NULL},
    {"find", find, METH_VARARGS, NULL},
    {"held", held, METH_O, NULL},
    {"lineage_of", lineage_of, METH_O, NULL},
    {"make_key", make_key, METH_VARARGS, NULL},
    {"run", run, METH_VARARGS, NULL},
    {"run_known", (PyCFunction)(void (*)(void))run_known, METH_FASTCALL, NULL},
    {"set_allocator", ow_set_allocator, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "_dispatch", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__dispatch(void) {
  import_array();
  definition_name = PyUnicode_InternFromString("DEFINITION");
  calls = PyDict_New();
  if (!definition_name || !calls) return NULL;
  PyObject *module = ow_init_lineages() && ow_init_outputs() ? PyModule_Create(&definition) : NULL;
  if (module && (PyModule_AddFunctions(module, ow_plan_methods) < 0 ||
                 PyModule_AddObjectRef(module, "calls", calls) < 0))
    Py_CLEAR(module);
  return module;
}
