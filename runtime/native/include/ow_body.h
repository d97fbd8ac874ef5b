/* What a `c` body may use. docs/spec.md describes each macro. */
#ifndef OW_BODY_H
#define OW_BODY_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ow_half.h"
#include "ow_loop.h"

#define OW_TENSOR(argument) (&ow_call->tensors[ow_call->starts[argument]])
#define OW_LENGTH(argument) (ow_call->starts[(argument) + 1] - ow_call->starts[argument])

#define FAIL(...)                                                \
  do {                                                           \
    snprintf(ow_call->message, OW_MESSAGE_BYTES, __VA_ARGS__);   \
    return OW_BODY_FAILED;                                       \
  } while (0)

/* Declares `name`, an array that lasts until the body returns. */
#define SCRATCH(type, name, count)                                                    \
  type *const name = ow_call->services->scratch(ow_call, ow_bytes(count, sizeof(type))); \
  if (!name) return OW_BODY_NO_MEMORY

/* Gives the output `name` the shape that follows. */
#define ALLOCATE(name, ...)                                                              \
  do {                                                                                   \
    const int64_t ow_shape[] = {__VA_ARGS__};                                            \
    ALLOCATE_SHAPE(name, (int64_t)(sizeof ow_shape / sizeof *ow_shape), ow_shape);       \
  } while (0)

#define ALLOCATE_SHAPE(name, new_rank, new_shape)                               \
  do {                                                                          \
    if (ow_call->services->allocate(ow_call, name##_tensor, new_rank, new_shape)) \
      return OW_BODY_NO_MEMORY;                                                 \
    name = name##_tensor->data;                                                 \
    name##_shape = name##_tensor->shape;                                        \
    name##_rank = name##_tensor->rank;                                          \
    name##_size = name##_tensor->size;                                          \
  } while (0)

/* The same for one tensor of a list. */
#define ALLOCATE_ITEM(name, position, new_rank, new_shape)                            \
  do {                                                                                \
    if (ow_call->services->allocate(ow_call, &name[position], new_rank, new_shape))   \
      return OW_BODY_NO_MEMORY;                                                       \
  } while (0)

/* Runs the spec's `parallel` part over [0, count), with `shared` as its SHARED. */
#define PARALLEL(count, cost, shared) \
  ow_call->services->parallel(ow_call, ow_parallel_part, shared, count, cost)

/* Passes on the failure of a function that returns OW_BODY_*. */
#define TRY(call)                                  \
  do {                                             \
    const int ow_result = (call);                  \
    if (ow_result != OW_BODY_OK) return ow_result; \
  } while (0)

#define REDUCE(reduction, input, axes, output) \
  TRY(ow_call->services->reduce(ow_call, reduction, input, axes, output))

#define VIEW(tensor, offset, strides) ((ow_view){tensor, offset, strides})
#define COPY(rank, shape, to, from) TRY(ow_call->services->copy(ow_call, rank, shape, to, from))

OW_INLINE int64_t ow_bytes(int64_t count, int64_t each) {
  int64_t bytes;
  return count < 0 || __builtin_mul_overflow(count, each, &bytes) ? INT64_MAX : bytes;
}

#define OW_SAME(value) (value)

/* What a type variable T stands for, by dtype: T, T_compute, T_load and T_store. */
#define OW_TYPE_FLOAT16 ow_float16, float, ow_float16_to_float, ow_float_to_float16
#define OW_TYPE_BFLOAT16 ow_bfloat16, float, ow_bfloat16_to_float, ow_float_to_bfloat16
#define OW_TYPE_FLOAT32 float, float, OW_SAME, OW_SAME
#define OW_TYPE_FLOAT64 double, double, OW_SAME, OW_SAME
#define OW_TYPE_INT8 int8_t, int8_t, OW_SAME, OW_SAME
#define OW_TYPE_INT16 int16_t, int16_t, OW_SAME, OW_SAME
#define OW_TYPE_INT32 int32_t, int32_t, OW_SAME, OW_SAME
#define OW_TYPE_INT64 int64_t, int64_t, OW_SAME, OW_SAME
#define OW_TYPE_UINT8 uint8_t, uint8_t, OW_SAME, OW_SAME
#define OW_TYPE_UINT16 uint16_t, uint16_t, OW_SAME, OW_SAME
#define OW_TYPE_UINT32 uint32_t, uint32_t, OW_SAME, OW_SAME
#define OW_TYPE_UINT64 uint64_t, uint64_t, OW_SAME, OW_SAME
#define OW_TYPE_BOOL uint8_t, uint8_t, OW_SAME, OW_SAME

/* The columns of such a row. Each takes two steps, since the row must expand first. */
#define OW_STORED(row) OW_STORED_(row)
#define OW_COMPUTED(row) OW_COMPUTED_(row)
#define OW_LOAD(row) OW_LOAD_(row)
#define OW_STORE(row) OW_STORE_(row)
#define OW_STORED_(stored, computed, load, store) stored
#define OW_COMPUTED_(stored, computed, load, store) computed
#define OW_LOAD_(stored, computed, load, store) load
#define OW_STORE_(stored, computed, load, store) store

#endif
