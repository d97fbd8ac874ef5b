/* Ids for `c` bodies: widened and checked once, and numbered in the order they are first seen. */
#ifndef OW_IDS_H
#define OW_IDS_H

#include "ow_body.h"

/* Compiled once in each file that calls it, however many instances the body has. */
#define OW_ROUTINE static OW_UNUSED __attribute__((noinline))

/* Passes on the failure of a routine that takes `ow_call`. */
#define OW_TRY(call)                               \
  do {                                             \
    const int ow_status = (call);                  \
    if (ow_status != OW_BODY_OK) return ow_status; \
  } while (0)

OW_INLINE int64_t ow_product(const int64_t *sizes, int64_t begin, int64_t end) {
  int64_t product = 1;
  for (int64_t axis = begin; axis < end; axis++) product *= sizes[axis];
  return product;
}

/* The elements of an int32 or int64 tensor. */
OW_ROUTINE int ow_widen_ids(ow_frame *ow_call, const ow_tensor *tensor, const int64_t **ids) {
  *ids = tensor->data;
  if (tensor->dtype == OW_INT64) return OW_BODY_OK;
  const int32_t *narrow = tensor->data;
  const int64_t count = tensor->size;
  SCRATCH(int64_t, wide, count);
  for (int64_t i = 0; i < count; i++) wide[i] = narrow[i];
  *ids = wide;
  return OW_BODY_OK;
}

/* The same, given that each lies in [lowest, limit). */
OW_ROUTINE int ow_read_ids(ow_frame *ow_call, const char *name, const ow_tensor *tensor,
                           int64_t lowest, int64_t limit, const int64_t **result) {
  OW_TRY(ow_widen_ids(ow_call, tensor, result));
  const int64_t *ids = *result;
  int64_t strays = 0;
  for (int64_t i = 0; i < tensor->size; i++) strays += (ids[i] < lowest) | (ids[i] >= limit);
  if (!strays) return OW_BODY_OK;
  int64_t i = 0;
  while (i < tensor->size - 1 && ids[i] >= lowest && ids[i] < limit) i++;
  FAIL("%s%s[%" PRId64 "] is %" PRId64 ", which is not in [0, %" PRId64 ")", name,
       tensor->rank == 1 ? "" : ".flat", i, ids[i], limit);
}

typedef struct {
  int64_t distinct;
  const int64_t *numbers; /* of each key: how many distinct keys precede its first appearance */
  const int64_t *keys;    /* the distinct ones, by number */
} ow_numbering;

/* One multiplication would leave some strides of ids in long clusters. */
OW_INLINE uint64_t ow_scramble(uint64_t key) {
  key *= 0x9e3779b97f4a7c15u;
  return (key ^ key >> 32) * 0xd6e8feb86659fd93u;
}

/* Whether a key is new is a coin toss, so neither pass branches on it. The open-addressing table
 * holds only where each key was first seen, plus one. */
OW_ROUTINE int ow_number_keys(ow_frame *ow_call, const int64_t *keys, int64_t count,
                              ow_numbering *result) {
  if (count > INT32_MAX) FAIL("there are %" PRId64 " ids, but the limit is %d", count, INT32_MAX);
  int bits = 4;
  while ((int64_t)1 << bits < count + count / 2) bits++;
  const uint64_t mask = ((uint64_t)1 << bits) - 1;
  SCRATCH(uint32_t, table, mask + 1);
  SCRATCH(int64_t, numbers, count);
  SCRATCH(int64_t, distinct_keys, count);
  memset(table, 0, (mask + 1) * sizeof *table);

  for (int64_t i = 0; i < count; i++) {
    const int64_t key = keys[i];
    uint64_t at = ow_scramble((uint64_t)key) >> (64 - bits), entry;
    for (;; at = (at + 1) & mask) {
      entry = table[at];
      entry |= -(uint64_t)(entry == 0) & (uint64_t)(i + 1);
      if (__builtin_expect(keys[entry - 1] == key, 1)) break;
    }
    table[at] = (uint32_t)entry;
    numbers[i] = (int64_t)entry - 1;
  }
  int64_t distinct = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t first = numbers[i];
    distinct_keys[distinct] = keys[i];
    numbers[i] = distinct;
    numbers[i] = numbers[first];
    distinct += first == i;
  }
  *result = (ow_numbering){distinct, numbers, distinct_keys};
  return OW_BODY_OK;
}

/* Fills an int32 or int64 tensor. */
OW_ROUTINE void ow_write_ids(const ow_tensor *tensor, const int64_t *ids) {
  int32_t *narrow = tensor->data;
  if (tensor->dtype == OW_INT64)
    memcpy(tensor->data, ids, (size_t)tensor->size * sizeof *ids);
  else
    for (int64_t i = 0; i < tensor->size; i++) narrow[i] = (int32_t)ids[i];
}

#endif
