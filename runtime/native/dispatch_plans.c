/* Moves arrays into and out of the cells of a plan's run. See _dispatch.pyi. */
#include "dispatch.h"

typedef Py_ssize_t address;

static void lend(ow_cell *cell, PyObject *object) {
  PyArrayObject *array = (PyArrayObject *)object;
  ow_native->release_cell(cell);
  cell->data = PyArray_BYTES(array);
  cell->length = PyArray_NDIM(array) ? PyArray_DIM(array, 0) : 0;
}

static PyObject *find_awkward(PyObject *Py_UNUSED(module), PyObject *arguments) {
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
  address plan, cells;
  PyObject *arrays;
  if (!PyArg_ParseTuple(arguments, "nnO!", &plan, &cells, &PyList_Type, &arrays)) return NULL;
  ow_native->start_plan((const ow_plan *)plan, (ow_cell *)cells);
  for (Py_ssize_t i = 0, count = PyList_Size(arrays); i < count; i++)
    lend((ow_cell *)cells + i, PyList_GetItem(arrays, i));
  return Py_NewRef(Py_None);
}

static PyObject *run_steps(PyObject *Py_UNUSED(module), PyObject *arguments) {
  address plan_address, cells, times;
  Py_ssize_t first;
  if (!PyArg_ParseTuple(arguments, "nnnn", &plan_address, &cells, &first, &times)) return NULL;
  const ow_plan *plan = (const ow_plan *)plan_address;
  int64_t position = first;
  while (position < plan->step_count && plan->steps[position].call) {
    PyThreadState *thread = PyEval_SaveThread();
    const bool is_stuck = ow_native->run_steps(plan, (ow_cell *)cells, &position, (int64_t *)times);
    PyEval_RestoreThread(thread);
    if (PyErr_CheckSignals() < 0) return NULL;
    if (is_stuck) break;
  }
  return PyLong_FromLongLong(position);
}

static PyObject *put(PyObject *Py_UNUSED(module), PyObject *arguments) {
  address cells;
  Py_ssize_t number;
  PyObject *array;
  if (!PyArg_ParseTuple(arguments, "nnO!", &cells, &number, &PyArray_Type, &array)) return NULL;
  lend((ow_cell *)cells + number, array);
  return Py_NewRef(Py_None);
}

static PyObject *take(PyObject *Py_UNUSED(module), PyObject *arguments) {
  address cells;
  Py_ssize_t number;
  PyObject *dtype, *shape;
  if (!PyArg_ParseTuple(arguments, "nnOO!", &cells, &number, &dtype, &PyTuple_Type, &shape))
    return NULL;
  ow_cell *cell = (ow_cell *)cells + number;
  ow_sized_output owned;
  owned.data = cell->data;
  owned.bytes = cell->bytes;
  owned.rank = PyTuple_Size(shape);
  for (int64_t axis = 0; axis < owned.rank; axis++) {
    PyObject *size = PyTuple_GetItem(shape, axis);
    owned.shape[axis] = size == Py_None ? cell->length : PyLong_AsLongLong(size);
  }
  PyObject *array;
  if (cell->bytes >= 0) {
    array = ow_adopt_output(dtype, &owned);
    if (!owned.data) cell->bytes = -1;
  } else { /* it is in the arena */
    array = ow_new_array(dtype, 1, owned.rank, owned.shape);
    PyArrayObject *copy = (PyArrayObject *)array;
    if (copy) memcpy(PyArray_DATA(copy), cell->data, (size_t)PyArray_NBYTES(copy));
  }
  if (array) lend(cell, array);
  return array;
}

static PyObject *release(PyObject *Py_UNUSED(module), PyObject *arguments) {
  address cells;
  Py_ssize_t count;
  if (!PyArg_ParseTuple(arguments, "nn", &cells, &count)) return NULL;
  for (Py_ssize_t i = 0; i < count; i++) ow_native->release_cell((ow_cell *)cells + i);
  return Py_NewRef(Py_None);
}

static PyObject *nanoseconds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
  return PyLong_FromLongLong(ow_native->nanoseconds());
}

PyMethodDef ow_plan_methods[] = {
    {"find_awkward", find_awkward, METH_VARARGS, NULL},
    {"nanoseconds", nanoseconds, METH_NOARGS, NULL},
    {"put", put, METH_VARARGS, NULL},
    {"release", release, METH_VARARGS, NULL},
    {"run_steps", run_steps, METH_VARARGS, NULL},
    {"start_plan", start_plan, METH_VARARGS, NULL},
    {"take", take, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
