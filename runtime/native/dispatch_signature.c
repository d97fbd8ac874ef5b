/* Spells out a call's dtypes, layouts and attributes as a cache key. Every item starts with a tag
 * that fixes its length, so different calls never spell the same key. The key first says only
 * which sizes are equal, since that is all that many calls depend on. */
#include "dispatch.h"

#define MAX_VALUE_BYTES 256 /* larger values seldom repeat, and would bloat the cache */
#define KEYED_FLAGS (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED | NPY_ARRAY_WRITEABLE)

typedef enum {
  TAG_CALL,
  TAG_ARRAY,
  TAG_NUMPY_SCALAR,
  TAG_OPERAND,
  TAG_SEQUENCE,
  TAG_NONE,
  TAG_BOOL,
  TAG_INT,
  TAG_FLOAT,
  TAG_BYTES,
  TAG_DTYPE,
  TAG_TYPE,
  TAG_VALUE
} tag;

static bool put(ow_signature *signature, uint64_t word) {
  if (signature->length == OW_KEY_WORDS) return false;
  signature->words[signature->length++] = word;
  return true;
}

static bool put_tag(ow_signature *signature, tag kind, uint64_t detail) {
  return put(signature, kind | detail << 8);
}

static bool put_bytes(ow_signature *signature, const void *bytes, Py_ssize_t count) {
  const int64_t words = ow_divide_up(count, 8);
  if (!put_tag(signature, TAG_BYTES, count) || words > OW_KEY_WORDS - signature->length)
    return false;
  if (words == 0) return true;
  signature->words[signature->length + words - 1] = 0;
  memcpy(&signature->words[signature->length], bytes, count);
  signature->length += (int)words;
  return true;
}

static bool put_string(ow_signature *signature, PyObject *string) {
  Py_ssize_t count;
  const char *text = PyUnicode_AsUTF8AndSize(string, &count);
  if (!text) PyErr_Clear(); /* it has a lone surrogate, or is a key that is no string */
  return text && put_bytes(signature, text, count);
}

/* By type and bits, since Python holds True == 1 == 1.0 and 0.0 == -0.0. */
static bool put_number(ow_signature *signature, PyObject *number) {
  if (PyBool_Check(number)) return put_tag(signature, TAG_BOOL, number == Py_True);
  if (PyFloat_CheckExact(number)) {
    const double value = PyFloat_AsDouble(number);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return put_tag(signature, TAG_FLOAT, 0) && put(signature, bits);
  }
  if (!PyLong_CheckExact(number)) return false;
  int overflow;
  const long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
  return !overflow && put_tag(signature, TAG_INT, 0) && put(signature, (uint64_t)value);
}

static uint64_t dtype_detail(const PyArray_Descr *dtype) {
  return (uint64_t)(uint16_t)dtype->type_num << 1 | !PyArray_ISNBO(dtype->byteorder);
}

static bool is_sequence(PyObject *object) {
  return PyTuple_CheckExact(object) || PyList_CheckExact(object);
}

typedef bool put_item(ow_signature *signature, PyObject *item);

/* The tag takes a word at each level, so a list that holds itself soon fills the key. */
static bool put_sequence(ow_signature *signature, PyObject *items, put_item *put_one) {
  PyObject *(*const get)(PyObject *, Py_ssize_t) =
      PyTuple_CheckExact(items) ? PyTuple_GetItem : PyList_GetItem;
  const Py_ssize_t count = Py_SIZE(items);
  bool fits = put_tag(signature, TAG_SEQUENCE, count);
  for (Py_ssize_t i = 0; fits && i < count; i++) {
    PyObject *item = get(items, i);
    Py_XINCREF(item);
    fits = item && put_one(signature, item);
    Py_XDECREF(item);
  }
  return fits;
}

static bool put_attr(ow_signature *signature, PyObject *value) {
  if (value == Py_None) return put_tag(signature, TAG_NONE, 0);
  if (PyUnicode_CheckExact(value)) return put_string(signature, value);
  if (is_sequence(value)) return put_sequence(signature, value, put_attr);
  if (PyArray_DescrCheck(value))
    return put_tag(signature, TAG_DTYPE, dtype_detail((PyArray_Descr *)value));
  /* The classes that the slow path accepts are never freed, so an address can stand for one. */
  if (PyType_Check(value))
    return put_tag(signature, TAG_TYPE, 0) && put(signature, (uintptr_t)value);
  return put_number(signature, value);
}

static bool put_attrs(ow_signature *signature, PyObject *attrs) {
  if (!PyDict_Check(attrs)) return false;
  PyObject *name, *value;
  for (Py_ssize_t position = 0; PyDict_Next(attrs, &position, &name, &value);)
    if (!put_string(signature, name) || !put_attr(signature, value)) return false;
  return true;
}

static bool keep_input(ow_signature *signature, PyObject *input) {
  if (signature->input_count == OW_KEYED_TENSORS) return false;
  signature->inputs[signature->input_count++] = (ow_input){Py_NewRef(input), NULL};
  return true;
}

/* A size above 1 is spelled as its place among the distinct ones. */
static bool put_size(ow_signature *signature, int64_t size) {
  if (size < 2) return put(signature, size);
  int64_t place = 0;
  while (place < signature->size_count && signature->sizes[place] != size) place++;
  if (place == OW_KEYED_SIZES) return put(signature, size);
  if (place == signature->size_count) signature->sizes[signature->size_count++] = size;
  return put(signature, ~place);
}

static bool put_array(ow_signature *signature, PyObject *object, tag kind) {
  PyArrayObject *array = (PyArrayObject *)object;
  const int rank = PyArray_NDIM(array);
  const uint64_t flags = PyArray_FLAGS(array) & KEYED_FLAGS;
  const uint64_t dtype = dtype_detail(PyArray_DESCR(array));
  bool fits = put_tag(signature, kind, rank | flags << 8 | dtype << 24);
  for (int axis = 0; fits && axis < rank; axis++)
    fits = put_size(signature, PyArray_DIM(array, axis)) &&
           (flags & NPY_ARRAY_C_CONTIGUOUS || put(signature, PyArray_STRIDE(array, axis)));
  return fits && keep_input(signature, object);
}

/* `array` and `env` are those of the operand. */
static bool put_operand(ow_signature *signature, PyObject *operand, PyObject *array,
                        PyObject *env) {
  if (!signature->env) signature->env = env;
  if (env != signature->env || !put_array(signature, array, TAG_OPERAND)) return false;
  signature->inputs[signature->input_count - 1].operand = Py_NewRef(operand);
  return true;
}

static bool put_numpy_scalar(ow_signature *signature, PyObject *scalar) {
  PyObject *array = PyArray_FromScalar(scalar, NULL);
  const bool fits = array && put_array(signature, array, TAG_NUMPY_SCALAR);
  Py_XDECREF(array);
  return fits;
}

/* An np.float64 adapts as a Python float does, but left to itself stays a float64. */
static bool put_numpy_float(ow_signature *signature, PyObject *scalar) {
  PyObject *number = PyFloat_FromDouble(PyFloat_AsDouble(scalar));
  const bool fits = number && put_tag(signature, TAG_FLOAT, 1) && keep_input(signature, number);
  Py_XDECREF(number);
  return fits;
}

/* Left to itself an int becomes an int32 if it fits, so that much of its value is in the key. */
static bool put_python_int(ow_signature *signature, PyObject *number) {
  int overflow;
  const long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
  return !overflow && put_tag(signature, TAG_INT, value == (int32_t)value);
}

static bool put_input(ow_signature *signature, PyObject *input) {
  const bool is_raw = signature->env != Py_None;
  if (PyArray_CheckExact(input)) return put_array(signature, input, TAG_ARRAY);
  if (is_sequence(input)) {
    /* An empty list has no number to keep its place among the inputs. */
    if (is_raw && Py_SIZE(input) == 0 && !keep_input(signature, input)) return false;
    return put_sequence(signature, input, put_input);
  }
  if (!is_raw) return PyArray_Check(input) && put_array(signature, input, TAG_ARRAY);
  if (PyFloat_CheckExact(input))
    return put_tag(signature, TAG_FLOAT, 0) && keep_input(signature, input);
  if (PyLong_CheckExact(input))
    return put_python_int(signature, input) && keep_input(signature, input);
  if (PyBool_Check(input)) return put_tag(signature, TAG_BOOL, 0) && keep_input(signature, input);
  if (Py_TYPE(input) == &PyDoubleArrType_Type) return put_numpy_float(signature, input);
  PyObject *env, *array = ow_array_of(input, &env);
  if (array) return put_operand(signature, input, array, env);
  return PyArray_IsScalar(input, Generic) && put_numpy_scalar(signature, input);
}

bool ow_sign(ow_signature *signature, PyObject *op_def, PyObject *inputs, PyObject *attrs,
             PyObject *env) {
  signature->env = env;
  signature->length = signature->input_count = signature->size_count = 0;
  /* A cached call keeps its definition alive, so no other can have that address. */
  return put(signature, (uintptr_t)op_def) && put_tag(signature, TAG_CALL, env == Py_None) &&
         is_sequence(inputs) && put_sequence(signature, inputs, put_input) &&
         put_attrs(signature, attrs);
}

static bool put_value(ow_signature *signature, PyObject *input) {
  if (!PyArray_Check(input)) return put_number(signature, input);
  PyArrayObject *array = (PyArrayObject *)input;
  return PyArray_IS_C_CONTIGUOUS(array) && !PyArray_ISOBJECT(array) &&
         PyArray_NBYTES(array) <= MAX_VALUE_BYTES &&
         put_bytes(signature, PyArray_DATA(array), PyArray_NBYTES(array));
}

bool ow_sign_details(ow_signature *signature, PyObject *slots) {
  if (!put_bytes(signature, signature->sizes, signature->size_count * 8)) return false;
  for (Py_ssize_t i = 0; i < PyList_Size(slots); i++) {
    const long slot = PyLong_AsLong(PyList_GetItem(slots, i));
    if (!put_tag(signature, TAG_VALUE, slot) ||
        !put_value(signature, signature->inputs[slot].value))
      return false;
  }
  return true;
}

PyObject *ow_signature_key(const ow_signature *signature) {
  return PyBytes_FromStringAndSize((const char *)signature->words, signature->length * 8);
}

void ow_clear_signature(ow_signature *signature) {
  for (int i = 0; i < signature->input_count; i++) {
    Py_DECREF(signature->inputs[i].value);
    Py_XDECREF(signature->inputs[i].operand);
  }
}
