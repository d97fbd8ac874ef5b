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

#define OW_KEYED_SIZES 16 /* further ones are spelled out where they occur */

typedef struct {
  PyObject *value;   /* an array, a Python number or an empty list */
  PyObject *operand; /* that holds the array, or NULL */
} ow_input;

/* All that a prepared call depends on, and the inputs that were found on the way, which it owns. */
typedef struct {
  PyObject *env; /* of the operands; borrowed */
  int length, input_count, size_count;
  int64_t sizes[OW_KEYED_SIZES]; /* the distinct ones above 1, which the words only number */
  ow_input inputs[OW_KEYED_TENSORS];
  uint64_t words[OW_KEY_WORDS];
} ow_signature;

/* With `env` None the inputs must be arrays. Otherwise they are a caller's raw arguments, whose
 * operands must be of `env`, or if that is NULL of any one environment. These two return false for
 * what they cannot describe, with no exception set unless Python code has raised one. */
bool ow_sign(ow_signature *signature, PyObject *op_def, PyObject *inputs, PyObject *attrs,
             PyObject *env);

/* Adds the sizes themselves, and the values of the inputs in the list `slots`. */
bool ow_sign_details(ow_signature *signature, PyObject *slots);

PyObject *ow_signature_key(const ow_signature *signature);
void ow_clear_signature(ow_signature *signature);

/* Writes a Python number as `dtype`. False wherever NumPy might refuse or round differently. */
bool ow_store_number(PyObject *number, ow_dtype dtype, void *destination);

/* The eager objects. Results are borrowed, but for those of the functions named `new`. */
PyObject *ow_bind_objects(PyObject *module, PyObject *arguments);

/* The array of an eager operand, and its environment. NULL for any other. */
PyObject *ow_array_of(PyObject *operand, PyObject **env);
PyObject *ow_operation_of(PyObject *operand);
PyObject *ow_env_of(PyObject *scope);

/* Whether this thread's calls in `env` simply run: it is eager and open, and nothing records. */
bool ow_simply_runs(PyObject *env);

/* The current scope of `env`, or with NULL of the current environment. */
PyObject *ow_new_current_scope(PyObject *env);
PyObject *ow_new_operation(PyObject *scope, PyObject *op_def, PyObject *attrs, PyObject *values,
                           PyObject *sources, PyObject *inputs);
PyObject *ow_new_wrapper(PyObject *cls, PyObject *operation);
PyObject *ow_lineage_of(PyObject *operation);

/* As `with gate.step():` in the session of `scope`. The end frees the step, and keeps an exception. */
PyObject *ow_new_step(PyObject *scope);
void ow_end_step(PyObject *step);

/* Counts a change of `state`, whose version becomes that of the update `operation`. */
bool ow_count_change(PyObject *operation, const ow_input *state);

bool ow_init_lineages(void);
PyObject *ow_new_lineage(PyObject *array, PyObject *sources);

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
