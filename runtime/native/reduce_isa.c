/* The loops of the reduction driver. Terms are floats, doubles or 64-bit integers. */
#include "include/ow_fold.h"
#include "include/ow_half.h"
#include "include/ow_loop.h"
#include "isa.h"
#include "reduce.h"

#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) ((a) * (b))
#define LARGER(a, b) KEEPING_NAN(a, a > b ? a : b)
#define SMALLER(a, b) KEEPING_NAN(a, a < b ? a : b)

/* A comparison with NaN picks `b`, so only a NaN in `a` could be lost. All ones is a NaN too, and
 * compilers vectorise a nest of these masks where they make branches of a nest of choices. */
#define DEFINE_KEEP_NAN(T, Bits)                                           \
  OW_INLINE T keep_nan_##T(T a, T picked) {                                \
    typedef union { T value; Bits bits; } word;                            \
    return (word){.bits = (word){picked}.bits | -(Bits)(a != a)}.value;    \
  }
DEFINE_KEEP_NAN(float, uint32_t)
DEFINE_KEEP_NAN(double, uint64_t)
#define KEEPING_NAN(a, picked)                                                 \
  _Generic(a, float: keep_nan_float(a, picked), double: keep_nan_double(a, picked), \
           default: (picked))

/* Four rows meet in the type `Four` before they meet the partial results, which are `Wide`. */
#define DEFINE_FOLD(NAME, T, S, Four, Wide, meet)                                                \
  static void NAME##_rows_##S(void *partials, const void *terms, int64_t rows, int64_t n) {      \
    for (int64_t r = 0; r < rows; r++) {                                                         \
      ow_##NAME##_##S state = ow_##NAME##_start_##S();                                           \
      for (int64_t i = 0; i < n; i += OW_CHUNK)                                                  \
        ow_##NAME##_fold_##S(&state, (const T *)terms + r * n + i, ow_smaller(OW_CHUNK, n - i)); \
      ((Wide *)partials)[r] = ow_##NAME##_end_##S(state);                                        \
    }                                                                                            \
  }                                                                                              \
  static void NAME##_columns_##S(void *restrict partials, const void *restrict terms,            \
                                 int64_t rows, int64_t n, int64_t pitch) {                       \
    Wide *const totals = partials;                                                               \
    int64_t r = 0;                                                                               \
    for (; r + 4 <= rows; r += 4) {                                                              \
      const T *a = (const T *)terms + r * pitch, *b = a + pitch, *c = b + pitch, *d = c + pitch; \
      OW_INDEPENDENT for (int64_t j = 0; j < n; j++) {                                           \
        const Four ab = meet((Four)a[j], b[j]), cd = meet((Four)c[j], d[j]), all = meet(ab, cd); \
        totals[j] = meet(totals[j], (Wide)all);                                                  \
      }                                                                                          \
    }                                                                                            \
    for (; r < rows; r++) {                                                                      \
      const T *row = (const T *)terms + r * pitch;                                               \
      OW_INDEPENDENT for (int64_t j = 0; j < n; j++) totals[j] = meet(totals[j], (Wide)row[j]);  \
    }                                                                                            \
  }

#define DEFINE_FLOAT_FOLDS(T, S)                    \
  DEFINE_FOLD(sum, T, S, T, double, ADD)            \
  DEFINE_FOLD(prod, T, S, double, double, MULTIPLY) \
  DEFINE_FOLD(amax, T, S, T, double, LARGER)        \
  DEFINE_FOLD(amin, T, S, T, double, SMALLER)
DEFINE_FLOAT_FOLDS(float, f32)
DEFINE_FLOAT_FOLDS(double, f64)
DEFINE_FOLD(sum, int64_t, i64, int64_t, int64_t, ADD)
DEFINE_FOLD(prod, int64_t, i64, int64_t, int64_t, MULTIPLY)
DEFINE_FOLD(amax, int64_t, i64, int64_t, int64_t, LARGER)
DEFINE_FOLD(amin, int64_t, i64, int64_t, int64_t, SMALLER)
DEFINE_FOLD(amax, uint64_t, u64, uint64_t, uint64_t, LARGER)
DEFINE_FOLD(amin, uint64_t, u64, uint64_t, uint64_t, SMALLER)

#define FOLD(NAME, S) {NAME##_rows_##S, NAME##_columns_##S}
#define FOLDS(ARITHMETIC, ORDER)                                        \
  {[OW_SUM] = FOLD(sum, ARITHMETIC), [OW_MEAN] = FOLD(sum, ARITHMETIC), \
   [OW_PROD] = FOLD(prod, ARITHMETIC), [OW_MAX] = FOLD(amax, ORDER), [OW_MIN] = FOLD(amin, ORDER)}
static const ow_fold folds_f32[] = FOLDS(f32, f32), folds_f64[] = FOLDS(f64, f64);
static const ow_fold folds_i64[] = FOLDS(i64, i64), folds_u64[] = FOLDS(i64, u64);

#define DEFINE_WIDEN(T)                                                                  \
  static void widen_##T(void *restrict terms, const void *restrict stored, int64_t n) {  \
    for (int64_t i = 0; i < n; i++) ((int64_t *)terms)[i] = ((const T##_t *)stored)[i];  \
  }
DEFINE_WIDEN(int8)
DEFINE_WIDEN(int16)
DEFINE_WIDEN(int32)
DEFINE_WIDEN(uint8)
DEFINE_WIDEN(uint16)
DEFINE_WIDEN(uint32)

extern const ow_routines OW_PER_ISA(ow_routines);

static void widen_half(ow_dtype dtype, void *terms, const void *stored, int64_t n) {
  const ow_transfer tile = {
      .rows = 1, .n = n, .stored = (char *)stored, .stride = 2, .staged = terms};
  OW_PER_ISA(ow_routines).stagers[dtype].load(&tile);
}

static void widen_float16(void *terms, const void *stored, int64_t n) {
  widen_half(OW_FLOAT16, terms, stored, n);
}

static void widen_bfloat16(void *terms, const void *stored, int64_t n) {
  widen_half(OW_BFLOAT16, terms, stored, n);
}

#define DEFINE_NARROW(name, T, converted)                                                         \
  static void narrow_##name(void *restrict stored, const ow_partial *restrict from, int64_t n) { \
    for (int64_t i = 0; i < n; i++) ((T *)stored)[i] = (T)(converted);                            \
  }
DEFINE_NARROW(8, uint8_t, from[i].natural)
DEFINE_NARROW(16, uint16_t, from[i].natural)
DEFINE_NARROW(32, uint32_t, from[i].natural)
DEFINE_NARROW(64, uint64_t, from[i].natural)
DEFINE_NARROW(float16, uint16_t, ow_float_to_float16((float)from[i].real).bits)
DEFINE_NARROW(bfloat16, uint16_t, ow_float_to_bfloat16((float)from[i].real).bits)
DEFINE_NARROW(float32, float, from[i].real)

#define INTEGER(low, high) folds_i64, OW_INT64, {.integer = low}, {.integer = high}
#define FLOAT(folds) folds, OW_FLOAT64, {.real = -INFINITY}, {.real = INFINITY}

const ow_reducer OW_PER_ISA(ow_reducers)[] = {
    [OW_BOOL] = {INTEGER(0, 1), widen_uint8, narrow_8},
    [OW_INT8] = {INTEGER(INT8_MIN, INT8_MAX), widen_int8, narrow_8},
    [OW_INT16] = {INTEGER(INT16_MIN, INT16_MAX), widen_int16, narrow_16},
    [OW_INT32] = {INTEGER(INT32_MIN, INT32_MAX), widen_int32, narrow_32},
    [OW_INT64] = {INTEGER(INT64_MIN, INT64_MAX), NULL, narrow_64},
    [OW_UINT8] = {INTEGER(0, UINT8_MAX), widen_uint8, narrow_8},
    [OW_UINT16] = {INTEGER(0, UINT16_MAX), widen_uint16, narrow_16},
    [OW_UINT32] = {INTEGER(0, UINT32_MAX), widen_uint32, narrow_32},
    [OW_UINT64] = {folds_u64, OW_UINT64, {.natural = 0}, {.natural = UINT64_MAX}, NULL, narrow_64},
    [OW_FLOAT16] = {FLOAT(folds_f32), widen_float16, narrow_float16},
    [OW_BFLOAT16] = {FLOAT(folds_f32), widen_bfloat16, narrow_bfloat16},
    [OW_FLOAT32] = {FLOAT(folds_f32), NULL, narrow_float32},
    [OW_FLOAT64] = {FLOAT(folds_f64), NULL, narrow_64},
};
