/* Allocates outputs. Large ones come from buffers.c, through a NumPy memory handler. */
#include "dispatch.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "sizes are 64-bit");

static PyObject *handler_capsule;
static _Thread_local ow_sized_output *adoptee; /* supplies the next allocation */
static _Thread_local PyObject *allocator;      /* borrowed: see `set_allocator` */

static void *allocate(void *Py_UNUSED(context), size_t bytes) {
  if (!adoptee || !adoptee->data || (size_t)adoptee->bytes != bytes)
    return ow_native->take_buffer(bytes);
  void *data = adoptee->data;
  adoptee->data = NULL;
  return data;
}

static void *allocate_zeros(void *Py_UNUSED(context), size_t count, size_t itemsize) {
  void *data = ow_native->take_buffer(count * itemsize);
  return data ? memset(data, 0, count * itemsize) : NULL;
}

static void *reallocate(void *Py_UNUSED(context), void *data, size_t bytes) {
  return ow_native->resize_buffer(data, bytes);
}

static void release(void *Py_UNUSED(context), void *data, size_t bytes) {
  ow_native->release_buffer(data, bytes);
}

static PyDataMem_Handler handler = {
    "opwright_outputs", 1, {NULL, allocate, allocate_zeros, reallocate, release}};

bool ow_init_outputs(void) {
  return (handler_capsule = PyCapsule_New(&handler, "mem_handler", NULL)) != NULL;
}

static PyObject *new_array(PyObject *dtype, int64_t rank, const int64_t *shape) {
  return PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(dtype), (int)rank,
                              (const npy_intp *)shape, NULL, NULL, 0, NULL);
}

static PyObject *new_large_array(PyObject *dtype, int64_t rank, const int64_t *shape,
                                 ow_sized_output *contents) {
  PyObject *usual = PyDataMem_SetHandler(handler_capsule);
  if (!usual) return NULL;
  adoptee = contents;
  PyObject *array = new_array(dtype, rank, shape);
  adoptee = NULL;
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  Py_XDECREF(PyDataMem_SetHandler(usual));
  PyErr_Restore(type, value, traceback);
  Py_DECREF(usual);
  return array;
}

PyObject *ow_set_allocator(PyObject *Py_UNUSED(module), PyObject *function) {
  allocator = function == Py_None ? NULL : function;
  return Py_NewRef(Py_None);
}

PyObject *ow_new_array(PyObject *dtype, int64_t itemsize, int64_t rank, const int64_t *shape) {
  double bytes = (double)itemsize;
  for (int64_t axis = 0; axis < rank; axis++) bytes *= (double)shape[axis];
  if (bytes < OW_LARGE_BYTES) return new_array(dtype, rank, shape);
  if (!allocator) return new_large_array(dtype, rank, shape, NULL);
  PyObject *sizes = PyArray_IntTupleFromIntp((int)rank, (const npy_intp *)shape);
  return PyObject_CallFunction(allocator, "NO", sizes, dtype);
}

PyObject *ow_adopt_output(PyObject *dtype, ow_sized_output *output) {
  PyObject *array = output->bytes < OW_LARGE_BYTES
                        ? new_array(dtype, output->rank, output->shape)
                        : new_large_array(dtype, output->rank, output->shape, output);
  if (array && output->data)
    memcpy(PyArray_DATA((PyArrayObject *)array), output->data, (size_t)output->bytes);
  return array;
}
