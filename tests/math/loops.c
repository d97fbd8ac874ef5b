/* Plain loops over the vector math, as a generated kernel would write them. Compiled with REAL and
 * SUFFIX set to one precision, or with a wider REAL and no SUFFIX to get libm's answers. */
#include <stddef.h>
#include <stdint.h>

#ifdef SUFFIX
#include "ow_math_special.h"
#define PASTE(name, suffix) ow_##name##_##suffix
#define SUFFIXED(name, suffix) PASTE(name, suffix)
#define OW(name) SUFFIXED(name, SUFFIX)
#else
#include <tgmath.h>
#define OW(name) name
#define sigmoid(x) (1 / (1 + exp(-(x))))
#define softplus(x) (((x) > 0 ? (x) : 0) + log1p(exp(-fabs(x))))
#define sin_near sin
#define cos_near cos
#define tan_near tan

/* libm has none. Forty steps up, five terms of the series are enough for a long double. */
static REAL digamma(REAL x) {
  const REAL pi = 4 * atan((REAL)1);
  if (x < 0) return x == floor(x) ? NAN : digamma(1 - x) - pi / tan(pi * (x - round(x)));
  REAL steps = 0;
  for (int k = 39; k >= 0; k--) steps += 1 / (k ? x + k : x);
  const REAL far = x + 40, z = 1 / far / far;
  const REAL series = z * (1 - z * (1 - z * (1 - z * (1 - z * 20 / 11) * 21 / 20) * 10 / 21) / 10) / 12;
  return log(far) - steps - 1 / (2 * far) - series;
}
#endif

typedef void loop(size_t n, const REAL *xs, const REAL *ys, REAL *out);

/* Runs only the scalar tail of a loop. */
void one_at_a_time(loop *run, size_t n, const REAL *xs, const REAL *ys, REAL *out) {
  while (n--) run(1, xs++, ys++, out++);
}

/* Runs a loop with subnormals read and written as zero, as update kernels do. */
void flushed(loop *run, size_t n, const REAL *xs, const REAL *ys, REAL *out) {
#ifdef __aarch64__
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  __asm__ volatile("msr fpcr, %0" : : "r"(mode | 1 << 24) : "memory");
  run(n, xs, ys, out);
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#else
  const uint32_t mode = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(mode | 0x8040);
  run(n, xs, ys, out);
  __builtin_ia32_ldmxcsr(mode);
#endif
}

/* Left alone, clang judges a call on one side of a `?:` cheaper as a scalar branch. */
#if defined(__clang__) && defined(SUFFIX)
#pragma clang diagnostic ignored "-Wpass-failed"
#define VECTORISE _Pragma("clang loop vectorize(enable)")
#else
#define VECTORISE
#endif

#define LOOP(name, expression)                                                                     \
  void loop_##name(size_t n, const REAL *restrict xs, const REAL *restrict ys,                     \
                   REAL *restrict out) {                                                           \
    VECTORISE for (size_t i = 0; i < n; i++) {                                                     \
      const REAL x = xs[i], y = ys[i];                                                             \
      (void)y;                                                                                     \
      out[i] = (expression);                                                                       \
    }                                                                                              \
  }

LOOP(exp, OW(exp)(x))
LOOP(expm1, OW(expm1)(x))
LOOP(log, OW(log)(x))
LOOP(log1p, OW(log1p)(x))
LOOP(pow, OW(pow)(x, y))
LOOP(tanh, OW(tanh)(x))
LOOP(sigmoid, OW(sigmoid)(x))
LOOP(softplus, OW(softplus)(x))
LOOP(erf, OW(erf)(x))
LOOP(sin, OW(sin)(x))
LOOP(cos, OW(cos)(x))
LOOP(sin_near, OW(sin_near)(x))
LOOP(cos_near, OW(cos_near)(x))
LOOP(exp2, OW(exp2)(x))
LOOP(log2, OW(log2)(x))
LOOP(tan, OW(tan)(x))
LOOP(tan_near, OW(tan_near)(x))
LOOP(asin, OW(asin)(x))
LOOP(acos, OW(acos)(x))
LOOP(atan, OW(atan)(x))
LOOP(atan2, OW(atan2)(x, y))
LOOP(sinh, OW(sinh)(x))
LOOP(cosh, OW(cosh)(x))
LOOP(erfc, OW(erfc)(x))
LOOP(lgamma, OW(lgamma)(x))
LOOP(digamma, OW(digamma)(x))

/* Compositions, where the compiler sees several functions' special cases at once. */
#define NORMAL_CDF(x) ((1 + OW(erf)((x) * (REAL)0.7071067811865476)) / 2)
LOOP(mish, x * OW(tanh)(OW(softplus)(x)))
LOOP(mish_slope, OW(tanh)(OW(softplus)(x)) + x * OW(sigmoid)(x) * (1 - y * y))
LOOP(gelu, x * NORMAL_CDF(x))
LOOP(gelu_slope, y * (NORMAL_CDF(x) + x * OW(exp)(-x * x / 2) * (REAL)0.3989422804014327))
LOOP(elu, x > 0 ? x : y * OW(expm1)(x))
LOOP(ftrl, x > 1 ? (OW(pow)(x + 1, y) - OW(pow)(x, y)) / OW(pow)(x + 1, y) : 0)
LOOP(chosen, OW(exp)(y * OW(log)(x)) < 2 ? OW(log1p)(OW(exp)(x)) : OW(pow)(x, y))
LOOP(pow_slopes, OW(pow)(x, y) * (x > 0 ? OW(log)(x) : 0) + y * OW(pow)(x, y - 1))
LOOP(constant_pow, OW(pow)(x, (REAL)1.5) + OW(pow)((REAL)2, y))
LOOP(angles, x < y ? OW(atan2)(OW(sinh)(x), OW(acos)(y)) : OW(log2)(OW(erfc)(x)))
LOOP(gammas, OW(lgamma)(x) + y * OW(digamma)(x))
LOOP(sin_and_cos, OW(log)(x) * OW(sin_near)(y) + OW(cos_near)(y))
