/* `argsort` of one row. Each type only turns its values into unsigned keys of the same order, so
 * a kernel compiles one sort, however many types it has. */
#ifndef OW_SORT_H
#define OW_SORT_H

#include <string.h>

#include "ow_scalar.h"

#define OW_IF_USED static __attribute__((noinline, unused))
#define OW_SORT_RUN 8     /* entries that are ordered by counting, before runs are merged */
#define OW_SORT_BLOCK 16  /* values that a selection can pass over with one test */

typedef struct {
  uint64_t key;
  int64_t position;
} ow_keyed;

/* Each sort is stable, overwrites both arrays, and returns the one that holds the result. */
static inline ow_keyed *ow_merge_sort(ow_keyed *from, ow_keyed *to, int64_t n) {
  for (int64_t start = 0; start < n; start += OW_SORT_RUN) {
    uint64_t run[OW_SORT_RUN];
    for (int i = 0; i < OW_SORT_RUN; i++) run[i] = start + i < n ? from[start + i].key : UINT64_MAX;
#pragma GCC unroll 8
    for (int i = 0; i < OW_SORT_RUN; i++) {
      int64_t place = start;
#pragma GCC unroll 8
      for (int j = 0; j < OW_SORT_RUN; j++) place += j < i ? run[j] <= run[i] : run[j] < run[i];
      if (start + i < n) to[place] = from[start + i];
    }
  }
  for (int64_t width = OW_SORT_RUN; width < n; width *= 2) {
    ow_keyed *const runs = to;
    to = from, from = runs;
    for (int64_t start = 0; start < n; start += 2 * width) {
      const int64_t middle = ow_min_i64(start + width, n), end = ow_min_i64(middle + width, n);
      int64_t left = start, right = middle, place = start;
      while (left < middle && right < end) {
        const int64_t from_right = runs[right].key < runs[left].key;
        to[place++] = runs[left + ((right - left) & -from_right)];
        right += from_right, left += 1 - from_right;
      }
      const int64_t rest = left < middle ? left : right;
      memcpy(to + place, runs + rest, (size_t)(end - place) * sizeof *to);
    }
  }
  return to;
}

static inline ow_keyed *ow_radix_sort(ow_keyed *from, ow_keyed *to, int64_t n, int key_bytes) {
  for (int shift = 0; shift < 8 * key_bytes; shift += 8) {
    int64_t places[256] = {0};
    for (int64_t i = 0; i < n; i++) places[from[i].key >> shift & 255]++;
    if (places[from[0].key >> shift & 255] == n) continue;
    for (int64_t digit = 0, place = 0; digit < 256; digit++) {
      const int64_t count = places[digit];
      places[digit] = place, place += count;
    }
    for (int64_t i = 0; i < n; i++) to[places[from[i].key >> shift & 255]++] = from[i];
    ow_keyed *const sorted = to;
    to = from, from = sorted;
  }
  return from;
}

/* Puts the `k` least of `n` entries first, in order. There is room for 2 * n. */
OW_IF_USED void ow_sort_least(ow_keyed *entries, int64_t n, int64_t k, int key_bytes) {
  const ow_keyed *sorted = n > 32 * key_bytes * key_bytes
                               ? ow_radix_sort(entries, entries + n, n, key_bytes)
                               : ow_merge_sort(entries, entries + n, n);
  if (sorted != entries) memcpy(entries, sorted, (size_t)k * sizeof *entries);
}

#define OW_INTEGER_KEY(T, S, LOW, ...) \
  OW_INLINE uint64_t ow_key_##S(T a) { return (uint64_t)a - (uint64_t)LOW; }
OW_EACH_SIGNED(OW_INTEGER_KEY, )
OW_EACH_UNSIGNED(OW_INTEGER_KEY, )
OW_INTEGER_KEY(uint8_t, bool, 0, )

/* Both zeros get one key, and every NaN the greatest. */
#define OW_FLOAT_KEY(T, S, Bits)                                         \
  OW_INLINE uint64_t ow_key_##S(T a) {                                   \
    const Bits top = (Bits)-1, sign = ~(top >> 1);                       \
    Bits bits;                                                           \
    memcpy(&bits, &a, sizeof a);                                         \
    const Bits negative = -(Bits)(bits >= sign), size = bits & ~sign;    \
    return a != a ? top : (Bits)(sign + ((size ^ negative) - negative)); \
  }
OW_FLOAT_KEY(float, f32, uint32_t)
OW_FLOAT_KEY(double, f64, uint64_t)

/* The same order as signed integers, which unlike floats can be reversed together with NaN. */
OW_INLINE int32_t ow_sort_key_f32(float a) { return (int32_t)(ow_key_f32(a) ^ 1u << 31); }
OW_INLINE int64_t ow_sort_key_f64(double a) { return (int64_t)(ow_key_f64(a) ^ 1ull << 63); }

/* Writes the first `k` positions of the stable rising order of `n` values, with NaN last, and
 * then zeros if k > n. Strides count elements. `scratch` has 32 * n bytes, aligned to 8.
 *
 * Candidates are gathered until there are about 2 * k, and cut back to the k least. The last of
 * those is the limit that a later value must beat, which in a long row few do. */
#define OW_ARGSORT(T, S, ...)                                                                   \
  OW_IF_USED void ow_argsort_##S(const T *keys, int64_t key_stride, int64_t n, int64_t *order,  \
                                 int64_t order_stride, int64_t k, void *scratch) {              \
    for (; k > n; k--) order[(k - 1) * order_stride] = 0;                                       \
    if (k <= 0) return;                                                                         \
    ow_keyed *const entries = scratch;                                                          \
    int64_t i = 0;                                                                              \
    for (; i < ow_min_i64(n, ow_max_i64(2 * k, OW_SORT_RUN)); i++)                              \
      entries[i] = (ow_keyed){ow_key_##S(keys[i * key_stride]), i};                             \
    for (int64_t count = i;;) {                                                                 \
      ow_sort_least(entries, count, k, sizeof(T));                                              \
      const T limit = keys[entries[k - 1].position * key_stride];                               \
      for (count = k; i < n && count < 2 * k;) {                                                \
        const int64_t end = ow_min_i64(i + OW_SORT_BLOCK, n);                                   \
        if (key_stride == 1 && end - i == OW_SORT_BLOCK) {                                      \
          int beaten = 0;                                                                       \
          _Pragma("GCC unroll 1") for (int j = 0; j < OW_SORT_BLOCK; j++) beaten +=             \
              keys[i + j] >= limit;                                                             \
          if (beaten == OW_SORT_BLOCK) i = end;                                                 \
        }                                                                                       \
        for (; i < end; i++) {                                                                  \
          entries[count].position = i;                                                          \
          count += !(keys[i * key_stride] >= limit);                                            \
        }                                                                                       \
      }                                                                                         \
      if (count == k) break;                                                                    \
      for (int64_t j = k; j < count; j++)                                                       \
        entries[j].key = ow_key_##S(keys[entries[j].position * key_stride]);                    \
    }                                                                                           \
    for (i = 0; i < k; i++) order[i * order_stride] = entries[i].position;                      \
  }
OW_EACH_SIGNED(OW_ARGSORT, )
OW_EACH_UNSIGNED(OW_ARGSORT, )
OW_ARGSORT(uint8_t, bool, )
OW_ARGSORT(float, f32, )
OW_ARGSORT(double, f64, )

#endif
