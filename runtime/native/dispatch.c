/* The `_dispatch` module: runs prepared calls on Python objects. See _dispatch.pyi. */
#define OW_IMPORTS_NUMPY
#include "dispatch.h"

/* The members of a `Shortcut`, in runtime/core/calls/cache.py. */
enum { SHORTCUT_ATTRS, SHORTCUT_ADDRESS, SHORTCUT_DTYPES, SHORTCUT_DETOUR };

const ow_exports *ow_native;
static PyObject *calls_name;

static PyArrayObject *as_array(PyObject *object) { return (PyArrayObject *)object; }

static PyObject *first_state(const ow_call *call, PyObject *const *inputs) {
  int slot = 0;
  while (call->slots[slot].role != OW_STATE) slot++;
  return inputs[slot];
}

/* Returns the outputs, with None for now where the body decides the size. */
static PyObject *start_outputs(const ow_call *call, PyObject *dtypes, PyObject *const *inputs,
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
static PyObject *execute(const ow_call *call, PyObject *dtypes, PyObject *const *inputs,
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
  PyObject **inputs = PyMem_Calloc(call->input_count, sizeof *inputs);
  char **data = PyMem_Calloc(call->slot_count, sizeof *data);
  PyObject *result = inputs && data ? NULL : PyErr_NoMemory();
  if (inputs && data) {
    for (int i = 0; i < call->input_count; i++) {
      inputs[i] = PyTuple_GetItem(arrays, i);
      data[i] = PyArray_BYTES(as_array(inputs[i]));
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

static PyObject *run_directly(const ow_call *call, PyObject *dtypes, PyObject *const *inputs) {
  if (call->slot_count > OW_KEYED_TENSORS) return NULL;
  char *data[OW_KEYED_TENSORS];
  ow_value numbers[OW_KEYED_TENSORS];
  for (int i = 0; i < call->input_count; i++) {
    const bool is_number = PyFloat_CheckExact(inputs[i]) || !PyArray_Check(inputs[i]);
    data[i] = is_number ? (char *)&numbers[i] : PyArray_BYTES(as_array(inputs[i]));
    if (is_number && !ow_store_number(inputs[i], call->slots[i].dtype, data[i])) return NULL;
  }
  ow_error error;
  return execute(call, dtypes, inputs, data, &error);
}

/* Replaces the numbers that make up input `i`, or its empty list, by one array. */
static bool pack_numbers(ow_signature *signature, int i, const ow_slot *slot, PyObject *dtype) {
  PyObject **numbers = &signature->inputs[i];
  PyObject *array = ow_new_array(dtype, slot->itemsize, slot->rank, slot->shape);
  for (int64_t k = 0; array && k < slot->size; k++) {
    char *element = PyArray_BYTES(as_array(array)) + k * slot->itemsize;
    if (!ow_store_number(numbers[k], slot->dtype, element)) Py_CLEAR(array);
  }
  if (!array) return false;
  const int count = (int)ow_larger(1, slot->size);
  for (int k = 0; k < count; k++) Py_DECREF(numbers[k]);
  numbers[0] = array;
  signature->input_count -= count - 1;
  memmove(numbers + 1, numbers + count, (signature->input_count - i - 1) * sizeof *numbers);
  return true;
}

/* Leaves one input for each slot: an array, or with `keeps_scalars` perhaps a number. */
static bool pack_inputs(ow_signature *signature, const ow_call *call, PyObject *dtypes,
                        bool keeps_scalars) {
  for (int i = 0; i < call->input_count; i++) {
    const ow_slot *slot = &call->slots[i];
    if ((keeps_scalars && slot->rank == 0) || PyArray_Check(signature->inputs[i])) continue;
    if (!pack_numbers(signature, i, slot, PyTuple_GetItem(dtypes, i))) return false;
  }
  return true;
}

/* Exceptions pass through: a Python body with side effects must not get a second try. */
static PyObject *run_detour(PyObject *detour, const ow_call *call, PyObject *const *inputs) {
  PyObject *arrays = PyTuple_New(call->input_count);
  if (!arrays) return NULL;
  for (int i = 0; i < call->input_count; i++) PyTuple_SetItem(arrays, i, Py_NewRef(inputs[i]));
  PyObject *outputs = PyObject_CallFunctionObjArgs(detour, arrays, NULL);
  Py_DECREF(arrays);
  return outputs;
}

static PyObject *take_shortcut(PyObject *shortcut, ow_signature *signature) {
  const ow_call *call = PyLong_AsVoidPtr(PyTuple_GetItem(shortcut, SHORTCUT_ADDRESS));
  PyObject *dtypes = PyTuple_GetItem(shortcut, SHORTCUT_DTYPES);
  PyObject *detour = PyTuple_GetItem(shortcut, SHORTCUT_DETOUR);
  if (!pack_inputs(signature, call, dtypes, detour == Py_None)) return NULL;
  PyObject *const *inputs = signature->inputs;
  PyObject *outputs =
      detour == Py_None ? run_directly(call, dtypes, inputs) : run_detour(detour, call, inputs);
  if (!outputs) return NULL;
  for (Py_ssize_t i = 0, count = PyTuple_Size(outputs); i < count; i++) {
    PyObject *output = PyTuple_GetItem(outputs, i);
    if (!call->has_state || output != first_state(call, inputs))
      PyArray_CLEARFLAGS(as_array(output), NPY_ARRAY_WRITEABLE);
  }
  PyObject *result = PyTuple_Pack(2, PyTuple_GetItem(shortcut, SHORTCUT_ATTRS), outputs);
  Py_DECREF(outputs);
  return result;
}

static PyObject *get_entry(PyObject *cache, const ow_signature *signature) {
  PyObject *key = ow_signature_key(signature);
  PyObject *entry = key ? PyDict_GetItemWithError(cache, key) : NULL;
  Py_XDECREF(key);
  return entry;
}

/* A list in the cache names the inputs whose values complete the key. The result is owned, since
 * another thread may empty the cache while the call runs. */
static PyObject *look_up(PyObject *op_def, ow_signature *signature) {
  PyObject *cache = PyObject_GetAttr(op_def, calls_name);
  PyObject *entry = cache ? get_entry(cache, signature) : NULL;
  if (entry && PyList_CheckExact(entry))
    entry = ow_sign_values(signature, entry) ? get_entry(cache, signature) : NULL;
  Py_XINCREF(entry);
  Py_XDECREF(cache);
  return entry;
}

static PyObject *or_none(PyObject *result) {
  return result || PyErr_Occurred() ? result : Py_NewRef(Py_None);
}

static PyObject *run_known(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                           Py_ssize_t count) {
  if (count != 4) return PyErr_Format(PyExc_TypeError, "run_known takes 4 arguments");
  PyObject *op_def = arguments[0], *inputs = arguments[1], *attrs = arguments[2];
  PyObject *env = arguments[3], *result = NULL;
  if (env == Py_None) return Py_NewRef(Py_None);
  ow_signature signature;
  PyObject *shortcut = ow_sign(&signature, inputs, attrs, env) ? look_up(op_def, &signature) : NULL;
  if (shortcut) result = take_shortcut(shortcut, &signature);
  Py_XDECREF(shortcut);
  ow_clear_signature(&signature);
  return or_none(result);
}

static PyObject *find(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *op_def, *inputs, *attrs;
  if (!PyArg_ParseTuple(arguments, "OOO", &op_def, &inputs, &attrs)) return NULL;
  ow_signature signature;
  PyObject *entry =
      ow_sign(&signature, inputs, attrs, Py_None) ? look_up(op_def, &signature) : NULL;
  ow_clear_signature(&signature);
  return or_none(entry);
}

static PyObject *make_key(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *inputs, *attrs, *env, *slots;
  if (!PyArg_ParseTuple(arguments, "OOOO!", &inputs, &attrs, &env, &PyList_Type, &slots))
    return NULL;
  ow_signature signature;
  const bool fits = ow_sign(&signature, inputs, attrs, env) && ow_sign_values(&signature, slots);
  ow_clear_signature(&signature);
  return fits ? ow_signature_key(&signature) : Py_NewRef(Py_None);
}

static PyObject *bind(PyObject *Py_UNUSED(module), PyObject *address) {
  ow_native = PyLong_AsVoidPtr(address);
  return or_none(NULL);
}

static PyObject *retire_keys(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
  ow_retire_signatures();
  return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"bind", bind, METH_O, NULL},
    {"find", find, METH_VARARGS, NULL},
    {"make_key", make_key, METH_VARARGS, NULL},
    {"retire_keys", retire_keys, METH_NOARGS, NULL},
    {"run", run, METH_VARARGS, NULL},
    {"run_known", (PyCFunction)(void (*)(void))run_known, METH_FASTCALL, NULL},
    {"set_allocator", ow_set_allocator, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT, .m_name = "_dispatch", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__dispatch(void) {
  import_array();
  calls_name = PyUnicode_InternFromString("calls");
  if (!calls_name || !ow_init_signatures() || !ow_init_outputs()) return NULL;
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddFunctions(module, ow_plan_methods) < 0) Py_CLEAR(module);
  return module;
}
