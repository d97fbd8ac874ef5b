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
  OW_INLINE T ow_stop_gradient_##S(T a) { return a; }                                 \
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

/* The greatest integer may round up as a float, so the last one below it is found by `<`. */
#define OW_SATURATE(T, S, LOW, HIGH, F, FS)                                 \
  OW_INLINE T ow_##FS##_to_##S(F a) {                                       \
    const T inside = (T)(((a > (F)LOW) & (a < (F)HIGH)) ? a : 0);             \
    const T above = a >= (F)HIGH ? HIGH : 0, below = a <= (F)LOW ? LOW : 0; \
    return (T)(inside | above | below);                                     \
  }

#define OW_INTEGER_PRIMITIVES(T, S, LOW, HIGH, ...)                    \
  OW_INLINE T ow_min_##S(T a, T b) { return a < b ? a : b; }           \
  OW_INLINE T ow_max_##S(T a, T b) { return a > b ? a : b; }           \
  OW_INLINE T ow_pow_##S(T a, T b) {                                   \
    uint64_t power = 1, square = (uint64_t)a;                          \
    for (; b > 0; b /= 2, square *= square) power *= b & 1 ? square : 1; \
    return (T)power;                                                   \
  }                                                                    \
  OW_SATURATE(T, S, LOW, HIGH, float, f32)                             \
  OW_SATURATE(T, S, LOW, HIGH, double, f64)
OW_EACH_SIGNED(OW_INTEGER_PRIMITIVES, )
OW_EACH_UNSIGNED(OW_INTEGER_PRIMITIVES, )

OW_INLINE bool ow_same_text_string(const char *a, const char *b) {
  return __builtin_strcmp(a, b) == 0;
}

/* `test ? a : b`, in which the compiler sees no branch. `Bits` is an unsigned type of T's width. */
#define OW_AS(To, From, value) ((union { From from; To to; }){.from = (value)}.to)
#define OW_BLEND(T, Bits, test, a, b) \
  OW_AS(T, Bits, (OW_AS(Bits, T, a) & -(Bits)(test)) | (OW_AS(Bits, T, b) & ((Bits)(test) - 1)))

#endif
