/* Vector math: scalar, branch-free functions that compilers vectorise inside a plain loop.
 *
 *   ow_<name>_f32, ow_<name>_f64   exp expm1 log log1p pow tanh sigmoid softplus erf sin cos
 *   ow_decay_*                     exp(-|x|)
 *   ow_sin_near_*, ow_cos_near_*   valid for |x| <= OW_TRIG_LIMIT_F32 or _F64, and for NaN
 *
 * ow_math_special.h has more.
 * ow_sin_* and ow_cos_* call libm beyond that limit, so only the near forms vectorise.
 * Compile with -fno-trapping-math -ffp-contract=off. Error bounds are in docs/accuracy.md.
 *
 * Each algorithm is written once, over the type `owm_real`, and included for both precisions.
 * OWM(name) and OWM_PUBLIC(name) add the prefix and the precision's suffix. */
#ifndef OW_MATH_H
#define OW_MATH_H

#include <stdint.h>

#define OW_TRIG_LIMIT_F32 0x1p17f
#define OW_TRIG_LIMIT_F64 0x1p20

#define OWM_INLINE static inline __attribute__((always_inline))

/* A constant to compare against or select. When gcc can see its value, it specialises the rest of
 * the computation for it, and a one-instruction min or max becomes control flow. */
#ifdef __clang__
#define OWM_OPAQUE static const
#else
#define OWM_OPAQUE static __attribute__((used))
#endif

/* A file that defines OW_MATH_WITHOUT_FMA gets the same bits on every instruction set. */
#if (defined(__FMA__) || defined(__aarch64__)) && !defined(OW_MATH_WITHOUT_FMA)
#define OWM_HAVE_FMA 1
OWM_INLINE float owm_fma_f32(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
OWM_INLINE double owm_fma_f64(double a, double b, double c) { return __builtin_fma(a, b, c); }
#else
#define OWM_HAVE_FMA 0
OWM_INLINE float owm_fma_f32(float a, float b, float c) { return a * b + c; }
OWM_INLINE double owm_fma_f64(double a, double b, double c) { return a * b + c; }
#endif

#include "ow_math_fits.h"

#define OWM_PASTE(a, b) a##b
#define OWM_JOIN(a, b) OWM_PASTE(a, b)
#define OWM(name) OWM_JOIN(owm_##name##_f, OWM_WIDTH)
#define OWM_PUBLIC(name) OWM_JOIN(ow_##name##_f, OWM_WIDTH)
#define OWM_FOR_32(f32, f64) f32
#define OWM_FOR_64(f32, f64) f64
#define OWM_EITHER OWM_JOIN(OWM_FOR_, OWM_WIDTH)
#define OWM_PICK(f32, f64) (OWM_EITHER(f32, f64))
#define OWM_LIBM(name) OWM_EITHER(__builtin_##name##f, __builtin_##name)
#define owm_real OWM_EITHER(float, double)
#define owm_uint OWM_EITHER(uint32_t, uint64_t)

/* float64 comes first because parts of float32 are computed in it. */
#define OWM_WIDTH 64
#include "ow_math_real.h"
#undef OWM_WIDTH

#define OWM_WIDTH 32
#include "ow_math_real.h"
#undef OWM_WIDTH

#endif
