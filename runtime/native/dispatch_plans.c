/* Moves arrays into and out of the locations of a plan's run. See _dispatch.pyi. */
#include "dispatch.h"

typedef Py_ssize_t address;

static void lend(ow_location *location, PyObject *object) {
  PyArrayObject *array = (PyArrayObject *)object;
  ow_native->release_location(location);
  location->data = PyArray_BYTES(array);
  location->length = PyArray_NDIM(array) ? PyArray_DIM(array, 0) : 0;
}

static PyObject *find_strided(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *arrays;
  Py_ssize_t first_state;
  if (!PyArg_ParseTuple(arguments, "O!n", &PyList_Type, &arrays, &first_state)) return NULL;
  PyObject *found = PyList_New(0);
  for (Py_ssize_t i = 0, count = PyList_Size(arrays); found && i < count; i++) {
    const int wanted = i < first_state ? NPY_ARRAY_CARRAY_RO : NPY_ARRAY_CARRAY;
    if (PyArray_CHKFLAGS((PyArrayObject *)PyList_GetItem(arrays, i), wanted)) continue;
    PyObject *position = PyLong_FromSsize_t(i);
    if (!position || PyList_Append(found, position) < 0) Py_CLEAR(found);
    Py_XDECREF(position);
  }
  PyObject *result = found ? PyList_AsTuple(found) : NULL;
  Py_XDECREF(found);
  return result;
}

static PyObject *start_plan(PyObject *Py_UNUSED(module), PyObject *arguments) {
  address plan, locations;
  PyObject *arrays;
  if (!PyArg_ParseTuple(arguments, "nnO!", &plan, &locations, &PyList_Type, &arrays)) return NULL;
  ow_native->start_plan((const ow_plan *)plan, (ow_location *)locations);
  for (Py_ssize_t i = 0, count = PyList_Size(arrays); i < count; i++)
    lend((ow_location *)locations + i, PyList_GetItem(arrays, i));
  return Py_NewRef(Py_None);
}

static PyObject *run_steps(PyObject *Py_UNUSED(module), PyObject *arguments) {
  address plan_address, locations, times;
  Py_ssize_t first;
  if (!PyArg_ParseTuple(arguments, "nnnn", &plan_address, &locations, &first, &times)) return NULL;
  const ow_plan *plan = (const ow_plan *)plan_address;
  int64_t position = first;
  while (position < plan->step_count && plan->steps[position].call) {
    PyThreadState *thread = PyEval_SaveThread();
    const bool is_stuck =
        ow_native->run_steps(plan, (ow_location *)locations, &position, (int64_t *)times);
    PyEval_RestoreThread(thread);
    if (PyErr_CheckSignals() < 0) return NULL;
    if (is_stuck) break;
  }
  return PyLong_FromLongLong(position);
}

static PyObject *put(PyObject *Py_UNUSED(module), PyObject *arguments) {
  address locations;
  Py_ssize_t number;
  PyObject *array;
  if (!PyArg_ParseTuple(arguments, "nnO!", &locations, &number, &PyArray_Type, &array)) return NULL;
  lend((ow_location *)locations + number, array);
  return Py_NewRef(Py_None);
}

static PyObject *take(PyObject *Py_UNUSED(module), PyObject *arguments) {
  address locations;
  Py_ssize_t number;
  PyObject *dtype, *shape;
  if (!PyArg_ParseTuple(arguments, "nnOO!", &locations, &number, &dtype, &PyTuple_Type, &shape))
    return NULL;
  ow_location *location = (ow_location *)locations + number;
  ow_sized_output owned;
  owned.data = location->data;
  owned.bytes = location->bytes;
  owned.rank = PyTuple_Size(shape);
  for (int64_t axis = 0; axis < owned.rank; axis++) {
    PyObject *size = PyTuple_GetItem(shape, axis);
    owned.shape[axis] = size == Py_None ? location->length : PyLong_AsLongLong(size);
  }
  PyObject *array;
  if (location->bytes >= 0) {
    array = ow_adopt_output(dtype, &owned);
    if (!owned.data) location->bytes = -1;
  } else { /* it is in the arena */
    array = ow_new_array(dtype, 1, owned.rank, owned.shape);
    PyArrayObject *copy = (PyArrayObject *)array;
    if (copy) memcpy(PyArray_DATA(copy), location->data, (size_t)PyArray_NBYTES(copy));
  }
  if (array) lend(location, array);
  return array;
}

static PyObject *release(PyObject *Py_UNUSED(module), PyObject *arguments) {
  address locations;
  Py_ssize_t count;
  if (!PyArg_ParseTuple(arguments, "nn", &locations, &count)) return NULL;
  for (Py_ssize_t i = 0; i < count; i++) ow_native->release_location((ow_location *)locations + i);
  return Py_NewRef(Py_None);
}

static PyObject *nanoseconds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
  return PyLong_FromLongLong(ow_native->nanoseconds());
}

PyMethodDef ow_plan_methods[] = {
    {"find_strided", find_strided, METH_VARARGS, NULL},
    {"nanoseconds", nanoseconds, METH_NOARGS, NULL},
    {"put", put, METH_VARARGS, NULL},
    {"release", release, METH_VARARGS, NULL},
    {"run_steps", run_steps, METH_VARARGS, NULL},
    {"start_plan", start_plan, METH_VARARGS, NULL},
    {"take", take, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
