/* The drivers' interface, for C. */
#ifndef OW_NATIVE_H
#define OW_NATIVE_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "include/ow_abi.h"

#include "cdef.h"

#define OW_CACHE_LINE 64
#define OW_LARGE_BYTES (64 << 10) /* smaller buffers are left to the usual allocators */

/* Under AddressSanitizer every tensor gets an allocation of its own, of just its size, since
 * padding, spare buffers and arenas would all hide its overruns. */
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define OW_EXACT_MEMORY true
#else
#define OW_EXACT_MEMORY false
#endif

/* Buffers start on a cache line. One is released with the size that it was last given. */
void *ow_take_buffer(size_t bytes);
void *ow_resize_buffer(void *data, size_t bytes);
void ow_release_buffer(void *data, size_t bytes);

/* Every new size is at least 2, as was the one that it replaces. */
typedef struct {
  int count;
  const int64_t *from, *to; /* for a row kernel: `to[i]` replaces every size `from[i]` */
  const int64_t *lengths;   /* or, unless 0, that of axis 0 of each slot. [-1] is the iteration's */
} ow_new_sizes;

typedef void *ow_use(const ow_call *call, void *context);

/* What `use` gives for a copy of a call on contiguous tensors that has the new sizes. NULL if a
 * tensor would be too large. */
void *ow_with_sizes(const ow_call *call, const ow_new_sizes *sizes, ow_use *use, void *context);

void ow_start_plan(const ow_plan *plan, ow_location *locations);

/* Runs steps from `*position`, and leaves it at the first that has not run. True means that this
 * step is the caller's to run; false that the plan has ended, or paused so that signals can be
 * handled. `times`, unless NULL, takes the start and the end of each step, in nanoseconds. */
bool ow_run_steps(const ow_plan *plan, ow_location *locations, int64_t *position, int64_t *times);

void ow_release_location(ow_location *location);
int64_t ow_nanoseconds(void);

/* What `_dispatch`, which is a separate library, calls in this one. */
typedef struct {
  ow_status (*run)(const ow_call *call, char *const *data, ow_error *error);
  void *(*take_buffer)(size_t bytes);
  void *(*resize_buffer)(void *data, size_t bytes);
  void (*release_buffer)(void *data, size_t bytes);
  void (*start_plan)(const ow_plan *plan, ow_location *locations);
  bool (*run_steps)(const ow_plan *plan, ow_location *locations, int64_t *position, int64_t *times);
  void (*release_location)(ow_location *location);
  int64_t (*nanoseconds)(void);
  __typeof__(ow_with_sizes) *with_sizes;
} ow_exports;

static inline int64_t ow_smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t ow_larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ow_divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

/* Takes the next digit off a number in a mixed radix, sparing the division where it can. */
static inline int64_t ow_next_digit(int64_t *number, int64_t radix) {
  if (radix == 1 || *number == 0) return 0;
  const int64_t digit = *number % radix;
  *number /= radix;
  return digit;
}

static inline ow_dtype ow_compute_dtype(ow_dtype dtype) {
  return dtype == OW_FLOAT16 || dtype == OW_BFLOAT16 ? OW_FLOAT32 : dtype;
}

static inline int64_t ow_id_at(const char *ids, ow_dtype dtype, int64_t position) {
  return dtype == OW_INT32 ? ((const int32_t *)ids)[position] : ((const int64_t *)ids)[position];
}

static inline void ow_set_contiguous(int64_t *strides, int rank, const int64_t *shape,
                                     int64_t itemsize) {
  for (int axis = rank - 1; axis >= 0; itemsize *= shape[axis--]) strides[axis] = itemsize;
}

static inline bool ow_extents_overlap(const ow_slot *a, const char *a_data, const ow_slot *b,
                                      const char *b_data) {
  return (uintptr_t)a_data + (uintptr_t)a->low < (uintptr_t)b_data + (uintptr_t)b->high &&
         (uintptr_t)b_data + (uintptr_t)b->low < (uintptr_t)a_data + (uintptr_t)a->high &&
         a->size > 0 && b->size > 0;
}

#endif
