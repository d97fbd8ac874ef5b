/* The primitives that C has no operator for, in every compute type. All are branch-free where
 * the hardware allows, and none is undefined for any argument. */
#ifndef OW_SCALAR_H
#define OW_SCALAR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define OW_INLINE static inline __attribute__((always_inline, unused))

#define OW_EACH_SIGNED(X, ...)                    \
  X(int8_t, i8, INT8_MIN, INT8_MAX, __VA_ARGS__)     \
  X(int16_t, i16, INT16_MIN, INT16_MAX, __VA_ARGS__) \
  X(int32_t, i32, INT32_MIN, INT32_MAX, __VA_ARGS__) \
  X(int64_t, i64, INT64_MIN, INT64_MAX, __VA_ARGS__)
#define OW_EACH_UNSIGNED(X, ...)               \
  X(uint8_t, u8, 0, UINT8_MAX, __VA_ARGS__)    \
  X(uint16_t, u16, 0, UINT16_MAX, __VA_ARGS__) \
  X(uint32_t, u32, 0, UINT32_MAX, __VA_ARGS__) \
  X(uint64_t, u64, 0, UINT64_MAX, __VA_ARGS__)

/* `f` completes the names of libm's functions. */
#define OW_FLOAT_PRIMITIVES(T, S, f)                                                  \
  OW_INLINE T ow_abs_##S(T a) { return fabs##f(a); }                                  \
  OW_INLINE T ow_sign_##S(T a) { return fabs##f(a) > 0 ? copysign##f(1, a) : fabs##f(a); } \
  OW_INLINE T ow_min_##S(T a, T b) { return ((a < b) | (a != a)) ? a : b; }             \
  OW_INLINE T ow_max_##S(T a, T b) { return ((a > b) | (a != a)) ? a : b; }             \
  OW_INLINE T ow_floor_##S(T a) { return floor##f(a); }                               \
  OW_INLINE T ow_ceil_##S(T a) { return ceil##f(a); }                                 \
  OW_INLINE T ow_round_##S(T a) { return rint##f(a); }                                \
  OW_INLINE T ow_sqrt_##S(T a) { return sqrt##f(a); }                                 \
  OW_INLINE T ow_rsqrt_##S(T a) { return 1 / sqrt##f(a); }                            \
  OW_INLINE bool ow_isnan_##S(T a) { return a != a; }                                 \
  OW_INLINE bool ow_isinf_##S(T a) { return fabs##f(a) == (T)INFINITY; }              \
  OW_INLINE bool ow_isfinite_##S(T a) { return fabs##f(a) < (T)INFINITY; }            \
  OW_INLINE T ow_mod_##S(T a, T b) {                                                  \
    const T rest = fmod##f(a, b);                                                     \
    if (rest == 0) return copysign##f(0, b);                                          \
    return (rest < 0) != (b < 0) ? rest + b : rest;                                   \
  }                                                                                   \
  /* floor(a / b) is one too many where the quotient rounds up to a whole number. */  \
  OW_INLINE T ow_floordiv_##S(T a, T b) {                                             \
    if (b == 0) return a / b;                                                         \
    const T rest = fmod##f(a, b);                                                     \
    const T whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));            \
    if (whole == 0) return copysign##f(0, a / b);                                     \
    return floor##f(whole) + (whole - floor##f(whole) > (T)0.5);                      \
  }
OW_FLOAT_PRIMITIVES(float, f32, f)
OW_FLOAT_PRIMITIVES(double, f64, )

/* A zero divisor or a negative exponent is reported by the precheck. The loop may still meet
 * one in a branch that is not taken, so these return something harmless. */
#define OW_SIGNED_PRIMITIVES(T, S, ...)                             \
  OW_INLINE T ow_abs_##S(T a) { return a < 0 ? (T)-a : a; }         \
  OW_INLINE T ow_sign_##S(T a) { return (T)((a > 0) - (a < 0)); }   \
  OW_INLINE T ow_floordiv_##S(T a, T b) {                           \
    if (b == 0 || b == -1) return (T)-a;                            \
    return (T)(a / b - (a % b != 0 && (a < 0) != (b < 0)));         \
  }                                                                 \
  OW_INLINE T ow_mod_##S(T a, T b) {                                \
    if (b == 0 || b == -1) return 0;                                \
    const T rest = (T)(a % b);                                      \
    return rest != 0 && (rest < 0) != (b < 0) ? (T)(rest + b) : rest; \
  }
OW_EACH_SIGNED(OW_SIGNED_PRIMITIVES, )

#define OW_UNSIGNED_PRIMITIVES(T, S, ...)                            \
  OW_INLINE T ow_abs_##S(T a) { return a; }                          \
  OW_INLINE T ow_sign_##S(T a) { return a > 0; }                     \
  OW_INLINE T ow_floordiv_##S(T a, T b) { return b ? (T)(a / b) : 0; } \
  OW_INLINE T ow_mod_##S(T a, T b) { return b ? (T)(a % b) : 0; }
OW_EACH_UNSIGNED(OW_UNSIGNED_PRIMITIVES, )

#define OW_AS(To, From, value) ((union { From from; To to; }){.from = (value)}.to)

/* `test ? a : b`, in which the compiler sees no branch. `Bits` is an unsigned type of T's width. */
#define OW_BLEND(T, Bits, test, a, b) \
  OW_AS(T, Bits, (OW_AS(Bits, T, a) & -(Bits)(test)) | (OW_AS(Bits, T, b) & ((Bits)(test) - 1)))

/* Conversions between floats and int64. Before AVX-512, x86 vectorises them only in parts. */
#if defined(__x86_64__) && !defined(__AVX512DQ__)
OW_INLINE double ow_i64_to_f64(int64_t a) {
  const double high = OW_AS(double, uint64_t, (uint64_t)a >> 32 ^ 0x4530000080000000);
  const double low = OW_AS(double, uint64_t, (uint32_t)a | 0x4330000000000000u);
  return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
}
/* Bits that a double would lose become one odd bit, so that the result is rounded once. */
OW_INLINE float ow_i64_to_f32(int64_t a) {
  const int64_t lost = (uint64_t)(a + ((int64_t)1 << 53)) >> 54 ? 0x7ff : 0;
  return (float)ow_i64_to_f64((a | ((a & lost) + lost)) & ~lost);
}
OW_INLINE int64_t ow_truncated(double a) {
  const int32_t high = (int32_t)(a * 0x1p-32);
  const double rest = a - high * 0x1p32;
  const int32_t half = (int32_t)(rest * 0.5), odd = (int32_t)(rest - half * 2.0);
  return (int64_t)((uint64_t)high << 32) + half + half + odd;
}
#else
OW_INLINE double ow_i64_to_f64(int64_t a) { return (double)a; }
OW_INLINE float ow_i64_to_f32(int64_t a) { return (float)a; }
OW_INLINE int64_t ow_truncated(double a) { return (int64_t)a; }
#endif

/* The greatest integer may round up as a float, so the last one below it is found by `<`. */
#define OW_SATURATE(T, S, LOW, HIGH, F, FS, Bits)                                  \
  OW_INLINE T ow_##FS##_to_##S(F a) {                                              \
    const F safe = OW_BLEND(F, Bits, (a > (F)LOW) & (a < (F)HIGH), a, 0);          \
    const T inside = sizeof(T) == 8 && LOW ? (T)ow_truncated(safe) : (T)safe;      \
    return (T)(inside | (HIGH & -(T)(a >= (F)HIGH)) | (LOW & -(T)(a <= (F)LOW))); \
  }

#define OW_INTEGER_PRIMITIVES(T, S, LOW, HIGH, ...)                    \
  OW_INLINE T ow_min_##S(T a, T b) { return a < b ? a : b; }           \
  OW_INLINE T ow_max_##S(T a, T b) { return a > b ? a : b; }           \
  OW_INLINE T ow_pow_##S(T a, T b) {                                   \
    uint64_t power = 1, square = (uint64_t)a;                          \
    for (; b > 0; b /= 2, square *= square) power *= b & 1 ? square : 1; \
    return (T)power;                                                   \
  }                                                                    \
  OW_SATURATE(T, S, LOW, HIGH, float, f32, uint32_t)                   \
  OW_SATURATE(T, S, LOW, HIGH, double, f64, uint64_t)
OW_EACH_SIGNED(OW_INTEGER_PRIMITIVES, )
OW_EACH_UNSIGNED(OW_INTEGER_PRIMITIVES, )

OW_INLINE bool ow_same_text_string(const char *a, const char *b) {
  return __builtin_strcmp(a, b) == 0;
}

#endif
