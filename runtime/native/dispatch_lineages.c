/* What an eager result was computed from, kept without the values. It lets `gradients` tell data
 * that was prepared outside `record()` from a path that left it. */
#include "dispatch.h"

#include <stddef.h>
#include <structmember.h>

#define MAX_DEPTH 256

typedef struct {
  PyObject ob_base;
  PyObject *array;   /* a weak reference to the first output, which references share */
  PyObject *sources; /* a tuple or a list of lineages, so that Python frees a chain in a loop */
  int depth;         /* how far back the last shortening lies */
  uint64_t search;   /* the last that met it */
} lineage;

static PyTypeObject *lineage_type;

static lineage *source(PyObject *sources, Py_ssize_t i) {
  return (lineage *)(PyTuple_Check(sources) ? PyTuple_GetItem : PyList_GetItem)(sources, i);
}

/* Adds to `found` the nearest ancestors whose arrays live. No Python code runs meanwhile. */
static bool find_living(const lineage *self, uint64_t search, int depth, PyObject *found) {
  for (Py_ssize_t i = 0, count = Py_SIZE(self->sources); i < count; i++) {
    lineage *each = source(self->sources, i);
    if (each->search == search) continue;
    each->search = search;
    PyObject *array = PyObject_CallNoArgs(each->array);
    if (!array) return false;
    Py_DECREF(array);
    /* The bound is for the stack. What lies beyond it is left to a later search. */
    const bool is_skipped = array == Py_None && depth < 2 * MAX_DEPTH;
    if (is_skipped ? !find_living(each, search, depth + 1, found)
                   : PyList_Append(found, (PyObject *)each) < 0)
      return false;
  }
  return true;
}

/* Skips the ancestors that nobody can ask about any more, or a loop would hoard them. */
static bool shorten(lineage *self) {
  static uint64_t searches;
  PyObject *found = PyList_New(0);
  const bool succeeded = found && find_living(self, ++searches, 0, found);
  PyObject *dropped = succeeded ? self->sources : found;
  if (succeeded) {
    self->sources = found;
    self->depth = 0;
  }
  Py_XDECREF(dropped);
  return succeeded;
}

PyObject *ow_new_lineage(PyObject *array, PyObject *sources) {
  lineage *self = (lineage *)PyType_GenericAlloc(lineage_type, 0);
  if (!self) return NULL;
  self->sources = Py_NewRef(sources);
  bool succeeded = (self->array = PyWeakref_NewRef(array, NULL)) != NULL;
  for (Py_ssize_t i = 0; succeeded && i < Py_SIZE(sources); i++) {
    lineage *each = source(sources, i);
    succeeded = each->depth < MAX_DEPTH || shorten(each);
    if (each->depth >= self->depth) self->depth = each->depth + 1;
  }
  if (!succeeded) Py_CLEAR(self);
  return (PyObject *)self;
}

static void release(PyObject *object) {
  Py_XDECREF(((lineage *)object)->array);
  Py_DECREF(((lineage *)object)->sources);
  PyObject_Free(object);
  Py_DECREF(lineage_type);
}

bool ow_init_lineages(void) {
  static PyMemberDef members[] = {
      {"array", T_OBJECT_EX, offsetof(lineage, array), READONLY, NULL},
      {"sources", T_OBJECT_EX, offsetof(lineage, sources), READONLY, NULL},
      {NULL, 0, 0, 0, NULL},
  };
  static PyType_Slot slots[] = {{Py_tp_dealloc, release}, {Py_tp_members, members}, {0, NULL}};
  static PyType_Spec spec = {"_dispatch.Lineage", sizeof(lineage), 0,
                             Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  return (lineage_type = (PyTypeObject *)PyType_FromSpec(&spec)) != NULL;
}
