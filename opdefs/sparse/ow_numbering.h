/* Numbers keys in the order that they are first seen, in linear time whatever their values. */
#ifndef OW_NUMBERING_H
#define OW_NUMBERING_H

#include "sparse/ow_ids.h"

#define OW_KEYS_PER_RUN 2048 /* what a thread looks up at a time */
#define OW_LEAST_SHARED_KEYS (4 * OW_KEYS_PER_RUN)
#define OW_SAMPLE_SHARE 16 /* popular keys are sought among the first sixteenth */

typedef struct {
  ow_tensor numbers; /* of each key: how many distinct keys precede its first appearance */
  ow_tensor keys;    /* the distinct ones, by number */
} ow_numbering;

OW_INLINE int ow_table_bits(int64_t count) { return 64 - __builtin_clzll((uint64_t)count | 1); }

/* One round of finding where each key first appears, for the positions in `pending`, or all if it
 * is NULL. Each slot of the table goes to the earliest position that hashes there. Those whose key
 * lost its slot are listed in `losers`, which may be `pending`, and counted. */
OW_INLINE int64_t ow_find_firsts(const int64_t *keys, const int32_t *pending, int64_t count,
                                 uint64_t round, int bits, int32_t *table, int32_t *firsts,
                                 int32_t *losers) {
  const uint64_t multiplier = ow_split_mix(round) | 1;
  OW_UNROLLED
  for (int64_t k = count - 1; k >= 0; k--) {
    const int64_t i = pending ? pending[k] : k;
    table[(uint64_t)keys[i] * multiplier >> (64 - bits)] = (int32_t)i;
  }
  int64_t lost = 0;
  OW_UNROLLED
  for (int64_t k = 0; k < count; k++) {
    const int64_t i = pending ? pending[k] : k, key = keys[i];
    const int32_t first = table[(uint64_t)key * multiplier >> (64 - bits)];
    firsts[i] = first;
    losers[lost] = (int32_t)i;
    lost += keys[first] != key;
  }
  return lost;
}

/* Probing would mispredict a branch at each collision. Instead, keys that collide try again with a
 * new hash. A round settles most of them, and a stride that defeats one hash costs only a round.
 * `work` has room for 3 * count entries. Returns how many keys are distinct. */
OW_ROUTINE int64_t ow_number_alone(const int64_t *keys, int64_t count, int32_t *work,
                                   int32_t *numbers, int64_t *distinct_keys) {
  int32_t *const losers = work, *const table = work + count;
  const int bits = ow_table_bits(count);
  int64_t lost = ow_find_firsts(keys, NULL, count, 0, bits, table, numbers, losers);
  for (uint64_t round = 1; lost; round++)
    lost = ow_find_firsts(keys, losers, lost, round, (int)ow_min_i64(bits, ow_table_bits(lost) + 1),
                          table, numbers, losers);
  uint64_t distinct = 0;
  OW_UNROLLED
  for (uint64_t i = 0; i < (uint64_t)count; i++) {
    const uint64_t first = (uint32_t)numbers[i];
    distinct_keys[distinct] = keys[i];
    numbers[i] = (int32_t)distinct;
    numbers[i] = numbers[first];
    distinct += first >= i;
  }
  return (int64_t)distinct;
}

/* A lookup of each key among the popular ones. Each run lists its misses where it starts. */
typedef struct {
  const int64_t *keys, *popular;
  int64_t count;
  const int32_t *table; /* by hash: a position in `popular` */
  int bits;
  int32_t *numbers, *missed, *miss_counts;
  int64_t *missed_keys;
} ow_key_search;

OW_INLINE uint64_t ow_popular_slot(int64_t key, int bits) {
  return (uint64_t)key * ow_split_mix(0) >> (64 - bits);
}

OW_ROUTINE void ow_search_runs(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                               int64_t end) {
  const ow_key_search job = *(const ow_key_search *)shared;
  for (int64_t run = begin; run < end; run++) {
    const int64_t start = run * OW_KEYS_PER_RUN;
    const int64_t stop = ow_min_i64(start + OW_KEYS_PER_RUN, job.count);
    int32_t *const missed = job.missed + start;
    int64_t misses = 0;
    OW_UNROLLED
    for (int64_t i = start; i < stop; i++) {
      const int64_t key = job.keys[i];
      const int32_t number = job.table[ow_popular_slot(key, job.bits)];
      job.numbers[i] = number;
      missed[misses] = (int32_t)i;
      misses += job.popular[number] != key;
    }
    for (int64_t k = 0; k < misses; k++) job.missed_keys[start + k] = job.keys[missed[k]];
    job.miss_counts[run] = (int32_t)misses;
  }
}

/* `distinct_keys` starts with `*distinct` popular keys. Finding a key among those is cheap, and
 * threads can share it. The rest are numbered behind the popular ones, which so keep their numbers. */
OW_ROUTINE int ow_number_skewed(ow_frame *ow_call, const int64_t *keys, int64_t count,
                                int32_t *work, int32_t *numbers, int64_t *distinct_keys,
                                int64_t *distinct) {
  const int64_t popular = *distinct, runs = (count - 1) / OW_KEYS_PER_RUN + 1;
  const int bits = ow_table_bits(popular) + 1;
  SCRATCH(int32_t, table, (int64_t)1 << bits);
  SCRATCH(int32_t, missed, count);
  SCRATCH(int32_t, miss_counts, runs);
  SCRATCH(int64_t, missed_keys, count);
  SCRATCH(int64_t, rest, popular + count);
  SCRATCH(int32_t, rest_numbers, popular + count);
  memset(table, 0, sizeof *table << bits);
  for (int64_t k = popular - 1; k >= 0; k--)
    table[ow_popular_slot(distinct_keys[k], bits)] = (int32_t)k;
  ow_key_search job = {keys,    distinct_keys, count,       table,      bits,
                       numbers, missed,        miss_counts, missed_keys};
  ow_call->services->parallel(ow_call, ow_search_runs, &job, runs, OW_KEYS_PER_RUN * 16);

  int64_t total = popular;
  memcpy(rest, distinct_keys, (size_t)popular * sizeof *rest);
  for (int64_t run = 0; run < runs; total += miss_counts[run++])
    memcpy(rest + total, missed_keys + run * OW_KEYS_PER_RUN, miss_counts[run] * sizeof *rest);
  *distinct = ow_number_alone(rest, total, work, rest_numbers, distinct_keys);
  const int32_t *next = rest_numbers + popular;
  for (int64_t run = 0; run < runs; run++)
    for (int64_t k = 0, misses = miss_counts[run]; k < misses; k++)
      numbers[missed[run * OW_KEYS_PER_RUN + k]] = *next++;
  return OW_BODY_OK;
}

/* A sample decides the method, but not the result. */
OW_ROUTINE int ow_number_keys(ow_frame *ow_call, const int64_t *keys, int64_t count,
                              ow_numbering *result) {
  if (count > INT32_MAX) FAIL("there are %" PRId64 " ids, but the limit is %d", count, INT32_MAX);
  SCRATCH(int32_t, work, 3 * count);
  SCRATCH(int32_t, numbers, count);
  SCRATCH(int64_t, distinct_keys, count);
  const int64_t sampled = count < OW_LEAST_SHARED_KEYS ? 0 : count / OW_SAMPLE_SHARE;
  int64_t distinct = ow_number_alone(keys, sampled, work, numbers, distinct_keys);
  if (2 * distinct < sampled)
    TRY(ow_number_skewed(ow_call, keys + sampled, count - sampled, work, numbers + sampled,
                         distinct_keys, &distinct));
  else
    distinct = ow_number_alone(keys, count, work, numbers, distinct_keys);
  result->numbers = ow_id_list(numbers, OW_INT32, count);
  result->keys = ow_id_list(distinct_keys, OW_INT64, distinct);
  return OW_BODY_OK;
}

#endif
