/* Shared by the files of `_dispatch`, the extension that takes Python objects to ow_run. */
#ifndef OW_DISPATCH_H
#define OW_DISPATCH_H

#ifndef Py_LIMITED_API
#define Py_LIMITED_API 0x030B0000
#endif
#include <Python.h>

#ifndef NPY_NO_DEPRECATED_API
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#endif
#ifndef NPY_TARGET_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION /* the first with memory handlers */
#endif
#define PY_ARRAY_UNIQUE_SYMBOL ow_numpy_api
#ifndef OW_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>
#include <string.h>

#include "native.h"

/* Calls that exceed either have no signature, and are prepared afresh each time. */
#define OW_KEY_WORDS 2048
#define OW_KEYED_TENSORS 256

/* All that a prepared call depends on, and the inputs that were found on the way. */
typedef struct {
  int length, input_count;
  PyObject *inputs[OW_KEYED_TENSORS]; /* owned: arrays, Python numbers and empty lists */
  uint64_t words[OW_KEY_WORDS];
} ow_signature;

bool ow_init_signatures(void);
void ow_retire_signatures(void);

/* With `env` None the inputs must be arrays; otherwise they are a caller's raw arguments. These
 * two return false, with no exception set, for what they cannot describe. */
bool ow_sign(ow_signature *signature, PyObject *inputs, PyObject *attrs, PyObject *env);
bool ow_sign_values(ow_signature *signature, PyObject *slots);

PyObject *ow_signature_key(const ow_signature *signature);
void ow_clear_signature(ow_signature *signature);

/* Writes a Python number as `dtype`. False wherever NumPy might refuse or round differently. */
bool ow_store_number(PyObject *number, ow_dtype dtype, void *destination);

extern const ow_exports *ow_native;

bool ow_init_outputs(void);
PyObject *ow_set_allocator(PyObject *module, PyObject *function);

/* A fresh, contiguous and uninitialised array. */
PyObject *ow_new_array(PyObject *dtype, int64_t itemsize, int64_t rank, const int64_t *shape);

/* The module's functions that run plans. */
extern PyMethodDef ow_plan_methods[];

/* An array of what a body wrote. If it takes over the buffer, `output->data` becomes NULL. */
PyObject *ow_adopt_output(PyObject *dtype, ow_sized_output *output);

#endif
