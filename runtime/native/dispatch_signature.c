/* Spells out a call's dtypes, layouts and attributes as a cache key. Every item starts with a tag
 * that fixes its length, so different calls never spell the same key. */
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

static PyObject *held_name;
static uint64_t epoch;

bool ow_init_signatures(void) { return (held_name = PyUnicode_InternFromString("_held")) != NULL; }

void ow_retire_signatures(void) { epoch++; }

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

/* The classes that the slow path accepts are never freed, so an address can stand for one. */
static bool put_class(ow_signature *signature, const PyTypeObject *type) {
  return put_tag(signature, TAG_TYPE, 0) && put(signature, (uintptr_t)type);
}

static bool is_sequence(PyObject *object) {
  return PyTuple_CheckExact(object) || PyList_CheckExact(object);
}

typedef bool put_item(ow_signature *signature, PyObject *item, PyObject *env);

/* The tag takes a word at each level, so a list that holds itself soon fills the key. */
static bool put_sequence(ow_signature *signature, PyObject *items, put_item *put_one,
                         PyObject *env) {
  const Py_ssize_t count = PySequence_Size(items);
  bool fits = count >= 0 && put_tag(signature, TAG_SEQUENCE, count);
  for (Py_ssize_t i = 0; fits && i < count; i++) {
    PyObject *item = PySequence_GetItem(items, i);
    fits = item && put_one(signature, item, env);
    Py_XDECREF(item);
  }
  return fits;
}

static bool put_attr(ow_signature *signature, PyObject *value, PyObject *env) {
  if (value == Py_None) return put_tag(signature, TAG_NONE, 0);
  if (PyUnicode_CheckExact(value)) return put_string(signature, value);
  if (is_sequence(value)) return put_sequence(signature, value, put_attr, env);
  if (PyArray_DescrCheck(value))
    return put_tag(signature, TAG_DTYPE, dtype_detail((PyArray_Descr *)value));
  if (PyType_Check(value)) return put_class(signature, (PyTypeObject *)value);
  return put_number(signature, value);
}

static bool put_attrs(ow_signature *signature, PyObject *attrs) {
  if (!PyDict_Check(attrs)) return false;
  PyObject *name, *value;
  for (Py_ssize_t position = 0; PyDict_Next(attrs, &position, &name, &value);)
    if (!put_string(signature, name) || !put_attr(signature, value, NULL)) return false;
  return true;
}

static bool keep_input(ow_signature *signature, PyObject *input) {
  if (signature->input_count == OW_KEYED_TENSORS) return false;
  signature->inputs[signature->input_count++] = Py_NewRef(input);
  return true;
}

static bool put_array(ow_signature *signature, PyObject *object, tag kind) {
  PyArrayObject *array = (PyArrayObject *)object;
  const int rank = PyArray_NDIM(array);
  const uint64_t flags = PyArray_FLAGS(array) & KEYED_FLAGS;
  const uint64_t dtype = dtype_detail(PyArray_DESCR(array));
  bool fits = put_tag(signature, kind, rank | flags << 8 | dtype << 24);
  for (int axis = 0; fits && axis < rank; axis++)
    fits = put(signature, PyArray_DIM(array, axis)) &&
           (flags & NPY_ARRAY_C_CONTIGUOUS || put(signature, PyArray_STRIDE(array, axis)));
  return fits && keep_input(signature, object);
}

static bool put_operand(ow_signature *signature, PyObject *operand, PyObject *env) {
  PyObject *held = PyObject_GetAttr(operand, held_name);
  const bool fits = held && PyTuple_CheckExact(held) && PyTuple_Size(held) == 2 &&
                    PyTuple_GetItem(held, 0) == env && PyArray_Check(PyTuple_GetItem(held, 1)) &&
                    put_class(signature, Py_TYPE(operand)) &&
                    put_array(signature, PyTuple_GetItem(held, 1), TAG_OPERAND);
  Py_XDECREF(held);
  return fits;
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

static bool put_input(ow_signature *signature, PyObject *input, PyObject *env) {
  if (PyArray_CheckExact(input)) return put_array(signature, input, TAG_ARRAY);
  if (is_sequence(input)) {
    /* An empty list has no number to keep its place among the inputs. */
    if (env != Py_None && PySequence_Size(input) == 0 && !keep_input(signature, input))
      return false;
    return put_sequence(signature, input, put_input, env);
  }
  if (env == Py_None) return PyArray_Check(input) && put_array(signature, input, TAG_ARRAY);
  if (PyFloat_CheckExact(input))
    return put_tag(signature, TAG_FLOAT, 0) && keep_input(signature, input);
  if (PyLong_CheckExact(input))
    return put_python_int(signature, input) && keep_input(signature, input);
  if (PyBool_Check(input)) return put_tag(signature, TAG_BOOL, 0) && keep_input(signature, input);
  if (Py_TYPE(input) == &PyDoubleArrType_Type) return put_numpy_float(signature, input);
  if (PyArray_IsScalar(input, Generic)) return put_numpy_scalar(signature, input);
  return put_operand(signature, input, env);
}

bool ow_sign(ow_signature *signature, PyObject *inputs, PyObject *attrs, PyObject *env) {
  signature->length = signature->input_count = 0;
  if (put_tag(signature, TAG_CALL, epoch << 1 | (env == Py_None)) && is_sequence(inputs) &&
      put_sequence(signature, inputs, put_input, env) && put_attrs(signature, attrs))
    return true;
  PyErr_Clear();
  return false;
}

static bool put_value(ow_signature *signature, PyObject *input) {
  if (!PyArray_Check(input)) return put_number(signature, input);
  PyArrayObject *array = (PyArrayObject *)input;
  return PyArray_IS_C_CONTIGUOUS(array) && !PyArray_ISOBJECT(array) &&
         PyArray_NBYTES(array) <= MAX_VALUE_BYTES &&
         put_bytes(signature, PyArray_DATA(array), PyArray_NBYTES(array));
}

bool ow_sign_values(ow_signature *signature, PyObject *slots) {
  for (Py_ssize_t i = 0; i < PyList_Size(slots); i++) {
    const long slot = PyLong_AsLong(PyList_GetItem(slots, i));
    if (!put_tag(signature, TAG_VALUE, slot) || !put_value(signature, signature->inputs[slot]))
      return false;
  }
  return true;
}

PyObject *ow_signature_key(const ow_signature *signature) {
  return PyBytes_FromStringAndSize((const char *)signature->words, signature->length * 8);
}

void ow_clear_signature(ow_signature *signature) {
  for (int i = 0; i < signature->input_count; i++) Py_DECREF(signature->inputs[i]);
}
