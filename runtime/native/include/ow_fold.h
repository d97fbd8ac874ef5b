/* Reductions of a row. A loop hands over its terms a chunk at a time; they are folded in lanes
 * and the lanes combined in a fixed order, so every instruction set gives the same bits. */
#ifndef OW_FOLD_H
#define OW_FOLD_H

#include <stddef.h>

#include "ow_scalar.h"

#define OW_CHUNK 512
#define OW_FOLD static inline __attribute__((unused))

typedef float ow_lanes_f32 __attribute__((vector_size(32), aligned(4), may_alias));
typedef double ow_lanes_f64 __attribute__((vector_size(32), aligned(8), may_alias));

/* A sum's error does not grow with its length. The chunks' sums are added in doubles, and those of
 * doubles with their rounding errors kept. */
typedef double ow_sum_f32;
typedef struct {
  double total, lost;
} ow_sum_f64;

OW_INLINE ow_sum_f32 ow_sum_start_f32(void) { return 0; }
OW_INLINE ow_sum_f64 ow_sum_start_f64(void) { return (ow_sum_f64){0, 0}; }

OW_INLINE void ow_add_chunk_f32(ow_sum_f32 *sum, float term) { *sum += term; }

OW_INLINE void ow_add_chunk_f64(ow_sum_f64 *sum, double term) {
  const double total = sum->total + term, moved = total - sum->total;
  sum->lost += (sum->total - (total - moved)) + (term - moved);
  sum->total = total;
}

OW_INLINE float ow_sum_end_f32(ow_sum_f32 sum) { return (float)sum; }

OW_INLINE double ow_sum_end_f64(ow_sum_f64 sum) {
  return ow_isfinite_f64(sum.total) ? sum.total + sum.lost : sum.total;
}

/* Neighbours first. Compilers turn these lists into shuffles. */
OW_INLINE float ow_add_lanes_f32(const ow_lanes_f32 *lanes) {
  ow_lanes_f32 a = *lanes;
  a += (ow_lanes_f32){a[1], a[0], a[3], a[2], a[5], a[4], a[7], a[6]};
  a += (ow_lanes_f32){a[2], a[3], a[0], a[1], a[6], a[7], a[4], a[5]};
  return a[0] + a[4];
}

OW_INLINE double ow_add_lanes_f64(const ow_lanes_f64 *a) {
  return ((*a)[0] + (*a)[1]) + ((*a)[2] + (*a)[3]);
}

#define OW_FLOAT_SUM(T, S)                                                              \
  OW_FOLD void ow_sum_fold_##S(ow_sum_##S *sum, const T *terms, size_t count) {         \
    enum { WIDTH = 32 / sizeof(T) };                                                    \
    const ow_lanes_##S *vectors = (const ow_lanes_##S *)terms;                          \
    const size_t whole = count / WIDTH;                                                 \
    T total = 0;                                                                        \
    if (whole) {                                                                        \
      ow_lanes_##S a = {0}, b = {0}, c = {0}, d = {0};                                  \
      size_t k = 0;                                                                     \
      for (; k + 4 <= whole; k += 4)                                                    \
        a += vectors[k], b += vectors[k + 1], c += vectors[k + 2], d += vectors[k + 3]; \
      for (; k < whole; k++) a += vectors[k];                                           \
      a = (a + b) + (c + d);                                                            \
      total = ow_add_lanes_##S(&a);                                                     \
    }                                                                                   \
    for (size_t i = 0; i < count % WIDTH; i++) total += terms[whole * WIDTH + i];       \
    ow_add_chunk_##S(sum, total);                                                       \
  }
OW_FLOAT_SUM(float, f32)
OW_FLOAT_SUM(double, f64)

/* Integer folds give the same result in any order, so the compiler finds its own lanes. */
#define OW_PLAIN_FOLD(NAME, T, S, START, COMBINED)                                 \
  typedef T ow_##NAME##_##S;                                                       \
  OW_INLINE T ow_##NAME##_start_##S(void) { return START; }                        \
  OW_FOLD void ow_##NAME##_fold_##S(T *result, const T *terms, int64_t count) {    \
    T a = *result;                                                                 \
    for (int64_t i = 0; i < count; i++) {                                          \
      const T b = terms[i];                                                        \
      a = (T)(COMBINED);                                                           \
    }                                                                              \
    *result = a;                                                                   \
  }                                                                                \
  OW_INLINE T ow_##NAME##_end_##S(T result) { return result; }

#define OW_INTEGER_EXTREMES(T, S, LOW, HIGH, ...) \
  OW_PLAIN_FOLD(amax, T, S, LOW, a > b ? a : b)   \
  OW_PLAIN_FOLD(amin, T, S, HIGH, a < b ? a : b)
OW_EACH_SIGNED(OW_INTEGER_EXTREMES, )
OW_EACH_UNSIGNED(OW_INTEGER_EXTREMES, )
/* Not through OW_INTEGER_EXTREMES, which would expand the macro `bool` before pasting it. */
OW_PLAIN_FOLD(amax, uint8_t, bool, 0, a | b)
OW_PLAIN_FOLD(amin, uint8_t, bool, 1, a & b)
OW_PLAIN_FOLD(sum, int64_t, i64, 0, a + b)
OW_PLAIN_FOLD(sum, uint64_t, u64, 0, a + b)

/* A float32 product is taken in doubles. */
#define OW_PRODUCT(T, S, Wide)                                                    \
  typedef Wide ow_prod_##S;                                                       \
  OW_INLINE Wide ow_prod_start_##S(void) { return 1; }                            \
  OW_INLINE void ow_prod_fold_##S(Wide *product, const T *terms, int64_t count) { \
    Wide lanes[4] = {1, 1, 1, 1};                                                 \
    int64_t i = 0;                                                                \
    for (; i + 4 <= count; i += 4)                                                \
      for (int lane = 0; lane < 4; lane++) lanes[lane] *= terms[i + lane];        \
    for (; i < count; i++) lanes[0] *= terms[i];                                  \
    *product *= (lanes[0] * lanes[1]) * (lanes[2] * lanes[3]);                    \
  }                                                                               \
  OW_INLINE Wide ow_prod_end_##S(Wide product) { return product; }
OW_PRODUCT(float, f32, double)
OW_PRODUCT(double, f64, double)
OW_PRODUCT(int64_t, i64, int64_t)
OW_PRODUCT(uint64_t, u64, uint64_t)

/* Floats are compared as integers, for the same reason. With the magnitude of a negative one
 * inverted, their bits sort as they do, and a NaN lies beyond the infinity of its sign. */
#define OW_FLOAT_EXTREME(NAME, T, S, I, I_MAX, START, PICKED)                    \
  typedef T ow_##NAME##_##S;                                                     \
  OW_INLINE T ow_##NAME##_start_##S(void) { return START; }                      \
  OW_FOLD void ow_##NAME##_fold_##S(T *result, const T *terms, int64_t count) {  \
    typedef union { T value; I bits; } word;                                     \
    enum { SIGN = sizeof(I) * 8 - 1 };                                           \
    I low = I_MAX, high = -I_MAX - 1;                                            \
    for (int64_t i = 0; i < count; i++) {                                        \
      const I bits = (word){terms[i]}.bits, key = bits ^ (bits >> SIGN & I_MAX); \
      low = key < low ? key : low;                                               \
      high = key > high ? key : high;                                            \
    }                                                                            \
    const T least = (word){.bits = low ^ (low >> SIGN & I_MAX)}.value;           \
    const T greatest = (word){.bits = high ^ (high >> SIGN & I_MAX)}.value;      \
    *result = ow_##PICKED##_##S(*result, ow_##PICKED##_##S(least, greatest));    \
  }                                                                              \
  OW_INLINE T ow_##NAME##_end_##S(T result) { return result; }
OW_FLOAT_EXTREME(amax, float, f32, int32_t, INT32_MAX, -INFINITY, max)
OW_FLOAT_EXTREME(amin, float, f32, int32_t, INT32_MAX, INFINITY, min)
OW_FLOAT_EXTREME(amax, double, f64, int64_t, INT64_MAX, -INFINITY, max)
OW_FLOAT_EXTREME(amin, double, f64, int64_t, INT64_MAX, INFINITY, min)

#endif
