/* Ids for `c` bodies: widened and checked once, and numbered in the order they are first seen. */
#ifndef OW_IDS_H
#define OW_IDS_H

#include "ow_body.h"

/* Compiled once in each file that calls it, however many instances the body has. */
#define OW_ROUTINE static OW_UNUSED __attribute__((noinline))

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
  TRY(ow_widen_ids(ow_call, tensor, result));
  const int64_t *ids = *result;
  int64_t strays = 0;
  for (int64_t i = 0; i < tensor->size; i++) strays += (ids[i] < lowest) | (ids[i] >= limit);
  if (!strays) return OW_BODY_OK;
  int64_t i = 0;
  while (i < tensor->size - 1 && ids[i] >= lowest && ids[i] < limit) i++;
  FAIL("%s%s[%" PRId64 "] is %" PRId64 ", which is not in [0, %" PRId64 ")", name,
       tensor->rank == 1 ? "" : ".flat", i, ids[i], limit);
}

/* The same for one tensor of a list, whose ids lie in [0, limit). */
OW_ROUTINE int ow_read_listed_ids(ow_frame *ow_call, const char *name, const ow_tensor *list,
                                  int64_t position, int64_t limit, const int64_t **result) {
  char label[64];
  snprintf(label, sizeof label, "%s[%" PRId64 "]", name, position);
  return ow_read_ids(ow_call, label, &list[position], 0, limit, result);
}

typedef struct {
  int64_t distinct;
  const int64_t *numbers; /* of each key: how many distinct keys precede its first appearance */
  const int64_t *keys;    /* the distinct ones, by number */
} ow_numbering;

/* The first output of SplitMix64 from the state `z`. Saved hashes depend on it. */
OW_INLINE uint64_t ow_split_mix(uint64_t z) {
  z += 0x9e3779b97f4a7c15u;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z ^ z >> 31;
}

OW_INLINE int ow_table_bits(int64_t count) { return 64 - __builtin_clzll((uint64_t)count | 1); }

/* One round of finding where each key first appears, for the positions in `pending`, or all if it
 * is NULL. Each slot of the table goes to the earliest position that hashes there. Those whose key
 * lost its slot are listed in `losers`, which may be `pending`, and counted. */
OW_INLINE int64_t ow_find_firsts(const int64_t *keys, const uint32_t *pending, int64_t count,
                                 uint64_t round, uint32_t *table, int64_t *firsts,
                                 uint32_t *losers) {
  const uint64_t multiplier = ow_split_mix(round) | 1;
  const int shift = 64 - ow_table_bits(count);
  for (int64_t k = count - 1; k >= 0; k--) {
    const int64_t i = pending ? pending[k] : k;
    table[(uint64_t)keys[i] * multiplier >> shift] = (uint32_t)i;
  }
  int64_t lost = 0;
  for (int64_t k = 0; k < count; k++) {
    const int64_t i = pending ? pending[k] : k, key = keys[i];
    const int64_t first = table[(uint64_t)key * multiplier >> shift];
    firsts[i] = first;
    losers[lost] = (uint32_t)i;
    lost += keys[first] != key;
  }
  return lost;
}

/* Probing would mispredict a branch at each collision. Instead, keys that collide try again with a
 * new hash. A round settles most of them, and a stride that defeats one hash costs only a round. */
OW_ROUTINE int ow_number_keys(ow_frame *ow_call, const int64_t *keys, int64_t count,
                              ow_numbering *result) {
  if (count > INT32_MAX) FAIL("there are %" PRId64 " ids, but the limit is %d", count, INT32_MAX);
  SCRATCH(uint32_t, table, (int64_t)1 << ow_table_bits(count));
  SCRATCH(uint32_t, losers, count);
  SCRATCH(int64_t, numbers, count);
  SCRATCH(int64_t, distinct_keys, count);
  int64_t lost = ow_find_firsts(keys, NULL, count, 0, table, numbers, losers);
  for (uint64_t round = 1; lost; round++)
    lost = ow_find_firsts(keys, losers, lost, round, table, numbers, losers);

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
