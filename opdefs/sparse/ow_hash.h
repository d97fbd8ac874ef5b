/* Feature hashing. Buckets are rows of saved tables, so no value here may ever change. */
#ifndef OW_HASH_H
#define OW_HASH_H

#include "sparse/ow_ids.h"

typedef struct {
  int64_t *buckets;
  const ow_tensor *features;
  int64_t feature_count;
  uint64_t start, bucket_count;
} ow_hashing;

OW_ROUTINE void ow_hash_range(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                              int64_t end) {
  const ow_hashing job = *(const ow_hashing *)shared;
  const bool is_wide = job.features->dtype == OW_INT64;
  for (int64_t i = begin; i < end; i++) {
    uint64_t hash = job.start;
    for (int64_t k = 0; k < job.feature_count; k++) {
      const void *ids = job.features[k].data;
      const int64_t id = is_wide ? ((const int64_t *)ids)[i] : ((const int32_t *)ids)[i];
      hash = ow_split_mix(hash ^ (uint64_t)id);
    }
    job.buckets[i] = (int64_t)((__uint128_t)hash * job.bucket_count >> 64);
  }
}

OW_INLINE void ow_hash_ids(ow_frame *ow_call, const ow_tensor *buckets, const ow_tensor *features,
                           int64_t feature_count, int64_t bucket_count, int64_t salt) {
  ow_hashing job = {buckets->data, features, feature_count, ow_split_mix((uint64_t)salt),
                    (uint64_t)bucket_count};
  ow_call->services->parallel(ow_call, ow_hash_range, &job, buckets->size, 16 * feature_count);
}

#endif
