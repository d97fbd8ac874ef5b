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

static inline int64_t ow_smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t ow_larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ow_divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

static inline bool ow_extents_overlap(const ow_slot *a, const char *a_data, const ow_slot *b,
                                      const char *b_data) {
  return (uintptr_t)a_data + (uintptr_t)a->low < (uintptr_t)b_data + (uintptr_t)b->high &&
         (uintptr_t)b_data + (uintptr_t)b->low < (uintptr_t)a_data + (uintptr_t)a->high &&
         a->size > 0 && b->size > 0;
}

#endif
