/* One precision of the vector math: its format, its primitives, then every family of functions.
 * Included by ow_math.h once for each OWM_WIDTH. */

/* These follow OWM_WIDTH where they are used, so defining them twice changes nothing. */
#define OWM_MANTISSA OWM_PICK(23, 52)
#define OWM_BIAS OWM_PICK(127, 1023)
#define OWM_SIGN ((owm_uint)1 << (OWM_WIDTH - 1))
#define OWM_INFINITY OWM_LIBM(inf)()
#define OWM_LN2 ((owm_real)0.693147180559945309417)
#define OWM_LOG2E ((owm_real)1.44269504088896340736)
/* ln 2 = HI + LO, with HI short enough that its product with any exponent is exact. */
#define OWM_LN2_HI OWM_PICK(0x1.62e4p-1f, 0x1.62e42fefa38p-1)
#define OWM_LN2_LO OWM_PICK(0x1.7f7d1cp-20f, 0x1.ef35793c7673p-45)
/* From here up every number is an integer. */
#define OWM_INTEGRAL OWM_PICK(0x1p23f, 0x1p52)
/* Adding this rounds to an integer and leaves it in the low bits, with no conversion. */
#define OWM_ROUNDER OWM_PICK(0x1.8p23f, 0x1.8p52)

typedef union {
  owm_real real;
  owm_uint bits;
} OWM(pun);

OWM_INLINE owm_uint OWM(bits)(owm_real x) { return (OWM(pun)){.real = x}.bits; }
OWM_INLINE owm_real OWM(from_bits)(owm_uint bits) { return (OWM(pun)){.bits = bits}.real; }
OWM_INLINE owm_real OWM(abs)(owm_real x) { return OWM_LIBM(fabs)(x); }

/* 2^(e - bias), where e is held in the low bits of `biased`. Zero when e is 0. */
OWM_INLINE owm_real OWM(power_of_two)(owm_uint biased) {
  return OWM(from_bits)(biased << OWM_MANTISSA);
}

/* x with the sign bit of `sign` added: copysign, given that x is positive or has that sign. */
OWM_INLINE owm_real OWM(add_sign)(owm_real x, owm_real sign) {
  return OWM(from_bits)(OWM(bits)(x) | (OWM(bits)(sign) & OWM_SIGN));
}

/* Both keep a NaN in x. The limit should be OWM_OPAQUE. */
OWM_INLINE owm_real OWM(at_most)(owm_real x, owm_real limit) { return limit < x ? limit : x; }
OWM_INLINE owm_real OWM(at_least)(owm_real x, owm_real limit) { return limit > x ? limit : x; }

/* All ones if the comparison holds. Cases are chosen by masks, never by `?:` or `&&`, which gcc
 * threads into more branches than it can turn back into vector code. */
#if OWM_WIDTH == 64 && defined(__SSE2__) && !defined(__SSE4_2__)
/* gcc can use an SSE2 comparison of doubles only to choose between doubles. */
OWM_OPAQUE owm_pun_f64 owm_all_ones = {.bits = UINT64_MAX}, owm_all_zeros = {.bits = 0};
OWM_INLINE uint64_t owm_mask_f64(int comparison) {
  const double ones = owm_all_ones.real, zeros = owm_all_zeros.real;
  return owm_bits_f64(comparison ? ones : zeros);
}
#else
OWM_INLINE owm_uint OWM(mask)(int comparison) { return -(owm_uint)comparison; }
#endif

/* x where the mask is set, otherwise +0. */
OWM_INLINE owm_real OWM(keep)(owm_uint mask, owm_real x) {
  return OWM(from_bits)(mask & OWM(bits)(x));
}

/* NaN where the mask is set, otherwise x. */
OWM_INLINE owm_real OWM(nan_if)(owm_uint mask, owm_real x) {
  return OWM(from_bits)(mask | OWM(bits)(x));
}

OWM_INLINE owm_real OWM(select)(owm_uint mask, owm_real if_set, owm_real otherwise) {
  return OWM(from_bits)((mask & OWM(bits)(if_set)) | (~mask & OWM(bits)(otherwise)));
}

#include "ow_math_exp.h"
#include "ow_math_log.h"

#include "ow_math_activation.h"
#include "ow_math_pow.h"
#include "ow_math_trig.h"
