/* Ids for `c` bodies, widened and checked once. */
#ifndef OW_IDS_H
#define OW_IDS_H

#include "array/ow_array.h"

/* A list of ids as a vector. */
OW_INLINE ow_tensor ow_id_list(const void *ids, ow_dtype dtype, int64_t count) {
  return (ow_tensor){.data = (void *)ids, .size = count, .dtype = dtype};
}

/* Both are int32 or int64. */
OW_ROUTINE void ow_write_ids(const ow_tensor *tensor, ow_tensor ids) {
  int32_t *narrow = tensor->data;
  int64_t *wide = tensor->data;
  if (tensor->dtype == ids.dtype)
    memcpy(tensor->data, ids.data, (size_t)(ids.size * ow_itemsize(ids.dtype)));
  else if (tensor->dtype == OW_INT64)
    for (int64_t i = 0; i < ids.size; i++) wide[i] = ((const int32_t *)ids.data)[i];
  else
    for (int64_t i = 0; i < ids.size; i++) narrow[i] = (int32_t)((const int64_t *)ids.data)[i];
}

/* The elements of an int32 or int64 tensor. */
OW_ROUTINE int ow_widen_ids(ow_frame *ow_call, const ow_tensor *tensor, const int64_t **ids) {
  *ids = tensor->data;
  if (tensor->dtype == OW_INT64) return OW_BODY_OK;
  SCRATCH(int64_t, wide, tensor->size);
  ow_write_ids(&(ow_tensor){.data = wide, .dtype = OW_INT64}, *tensor);
  *ids = wide;
  return OW_BODY_OK;
}

typedef struct {
  const int64_t *ids;
  int64_t lowest, limit;
  bool has_strays;
} ow_id_check;

OW_ROUTINE void ow_check_id_range(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                                  int64_t end) {
  ow_id_check *check = shared;
  const int64_t *ids = check->ids, lowest = check->lowest, limit = check->limit;
  int64_t strays = 0;
  for (int64_t i = begin; i < end; i++) strays += (ids[i] < lowest) | (ids[i] >= limit);
  if (strays) __atomic_store_n(&check->has_strays, true, __ATOMIC_RELAXED);
}

/* Widens ids, given that each lies in [lowest, limit). The check brings each thread's share of them
 * into its own cache. */
OW_ROUTINE int ow_read_ids(ow_frame *ow_call, const char *name, const ow_tensor *tensor,
                           int64_t lowest, int64_t limit, const int64_t **result) {
  TRY(ow_widen_ids(ow_call, tensor, result));
  const int64_t *ids = *result;
  ow_id_check check = {ids, lowest, limit, false};
  ow_call->services->parallel(ow_call, ow_check_id_range, &check, tensor->size, 6);
  if (!check.has_strays) return OW_BODY_OK;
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

/* The first output of SplitMix64 from the state `z`. Saved hashes depend on it. */
OW_INLINE uint64_t ow_split_mix(uint64_t z) {
  z += 0x9e3779b97f4a7c15u;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
  z = (z ^ z >> 27) * 0x94d049bb133111ebu;
  return z ^ z >> 31;
}

#endif
