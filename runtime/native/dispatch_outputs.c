/* Allocates outputs. Touching fresh pages costs more than most kernels do, so large buffers come
 * from a NumPy memory handler that keeps a few freed ones. The GIL guards it. */
#include "dispatch.h"

#include <sys/mman.h>
#include <unistd.h>

#define LARGE_BYTES (64 << 10)
#define HUGE_PAGE_WORTHY_BYTES (4 << 20)
#define SPARE_COUNT 16
#define SPARE_BYTES (128 << 20)
#define SIZES_PER_DOUBLING 8

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "sizes are 64-bit");

typedef struct {
  void *data;
  size_t capacity;
} buffer;

static buffer spares[SPARE_COUNT]; /* oldest first */
static int spare_count;
static size_t spare_bytes;
static PyObject *handler_capsule;

/* Sizes are rounded up, so that a buffer also serves batches that differ a little. */
static size_t capacity_for(size_t bytes) {
  size_t unit = OW_CACHE_LINE;
  while (bytes / unit >= 2 * SIZES_PER_DOUBLING) unit *= 2;
  return (size_t)ow_larger(1, ow_divide_up((int64_t)bytes, (int64_t)unit)) * unit;
}

static void *take_spare(int i) {
  const buffer taken = spares[i];
  memmove(&spares[i], &spares[i + 1], (size_t)(--spare_count - i) * sizeof *spares);
  spare_bytes -= taken.capacity;
  return taken.data;
}

static void *allocate_fresh(size_t capacity) {
  void *data;
  if (posix_memalign(&data, OW_CACHE_LINE, capacity) != 0) return NULL;
#ifdef MADV_HUGEPAGE
  if (capacity >= HUGE_PAGE_WORTHY_BYTES) {
    const size_t to_next_page = -(uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)data + to_next_page, capacity - to_next_page, MADV_HUGEPAGE);
  }
#endif
  return data;
}

static void *allocate(void *Py_UNUSED(context), size_t bytes) {
  const size_t capacity = capacity_for(bytes);
  for (int i = spare_count - 1; i >= 0; i--) /* the newest is the likeliest to be in cache */
    if (spares[i].capacity == capacity) return take_spare(i);
  return allocate_fresh(capacity);
}

static void *allocate_zeros(void *context, size_t count, size_t itemsize) {
  void *data = allocate(context, count * itemsize);
  return data ? memset(data, 0, count * itemsize) : NULL;
}

static void *reallocate(void *Py_UNUSED(context), void *data, size_t bytes) {
  return realloc(data, capacity_for(bytes));
}

static void release(void *Py_UNUSED(context), void *data, size_t bytes) {
  const size_t capacity = capacity_for(bytes);
  /* An array that was resized may have become small, or lost its alignment. */
  if (capacity < LARGE_BYTES || capacity > SPARE_BYTES || (uintptr_t)data % OW_CACHE_LINE) {
    free(data);
    return;
  }
  while (spare_count == SPARE_COUNT || spare_bytes + capacity > SPARE_BYTES) free(take_spare(0));
  spares[spare_count++] = (buffer){data, capacity};
  spare_bytes += capacity;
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

PyObject *ow_new_array(PyObject *dtype, int64_t itemsize, int64_t rank, const int64_t *shape) {
  double bytes = (double)itemsize;
  for (int64_t axis = 0; axis < rank; axis++) bytes *= (double)shape[axis];
  if (bytes < LARGE_BYTES) return new_array(dtype, rank, shape);

  PyObject *usual = PyDataMem_SetHandler(handler_capsule);
  if (!usual) return NULL;
  PyObject *array = new_array(dtype, rank, shape);
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  Py_XDECREF(PyDataMem_SetHandler(usual));
  PyErr_Restore(type, value, traceback);
  Py_DECREF(usual);
  return array;
}
