/* lgamma and its slope, digamma. Included once for each precision.
 *
 * Below 8, gamma(a + 1) = a gamma(a) leads to a polynomial around 2. From there on Stirling's
 * series holds. A negative argument is reflected: gamma(a) gamma(-a) = -pi / (a sin(pi a)). */

#define OWM_STIRLING_FROM 8
OWM_OPAQUE owm_real OWM(recurrence_ceiling) = OWM_STIRLING_FROM;
OWM_OPAQUE owm_real OWM(fraction_ceiling) = OWM_INTEGRAL;

/* gamma(a) is gamma(2 + t) times `product`, or over it where `below` is set. */
typedef struct {
  owm_real t, product, slope; /* the slope is the product's */
  owm_uint below;
} OWM(recurrence);

/* t is in [-3/4, 1/4], which keeps the steps away from the minimum, where their terms cancel. */
OWM_INLINE OWM(recurrence) OWM(step_to_two)(owm_real a) {
  a = OWM(at_most)(a, OWM(recurrence_ceiling));
  const owm_real n = a + (owm_real)0.25 + OWM_ROUNDER - OWM_ROUNDER, t = a - n;
  const owm_uint below = OWM(mask)(n < 2), twice = OWM(mask)(n < 1);
  owm_real product = OWM(select)(below, OWM(fma)(OWM(keep)(twice, a), a, a), 1);
  owm_real slope = OWM(keep)(below, 1 + OWM(keep)(twice, a + a));
#pragma GCC unroll 8
  for (int k = 2; k < OWM_STIRLING_FROM; k++) {
    const owm_uint needed = OWM(mask)(n > (owm_real)k);
    const owm_real factor = OWM(select)(needed, t + (owm_real)k, 1);
    slope = OWM(fma)(slope, factor, OWM(keep)(needed, product));
    product *= factor;
  }
  return (OWM(recurrence)){t, product, slope, below};
}

/* a >= 0 less the nearest integer, exactly. */
OWM_INLINE owm_real OWM(off_integer)(owm_real a) {
  a = OWM(at_most)(a, OWM(fraction_ceiling));
  return a - (a + OWM_INTEGRAL - OWM_INTEGRAL);
}

/* sin(pi t) / pi for |t| <= 1/2. */
OWM_INLINE owm_real OWM(sinpi)(owm_real t) {
  return OWM(fma)(t * (t * t), OWM(sinpi_fit)(t * t), t);
}

OWM_INLINE owm_real OWM_PUBLIC(lgamma)(owm_real x) {
  const owm_real a = OWM(abs)(x), r = 1 / a;
  const OWM(recurrence) steps = OWM(step_to_two)(a);
  const owm_uint small = OWM(mask)(a < OWM_STIRLING_FROM);
  const owm_real logarithm = OWM_PUBLIC(log)(OWM(select)(small, steps.product, a));
  const owm_real near = OWM(fma)(steps.t * (1 + steps.t), OWM(lgamma_fit)(steps.t + (owm_real)0.25),
                                 OWM(flip_sign)(logarithm, steps.below));
  const owm_real series = OWM(fma)(r, OWM(stirling_fit)(r * r), (owm_real)0.418938533204672741780);
  const owm_real far = OWM(fma)(a - (owm_real)0.5, logarithm - 1, series);
  const owm_real positive = OWM(select)(small, near + 0, far); /* + 0, or lgamma(1) would be -0 */

  const owm_real sine = OWM(abs)(OWM(sinpi)(OWM(off_integer)(a)));
  const owm_real reflected = -OWM_PUBLIC(log)(a * sine) - positive;
  const owm_real negative = OWM(select)(OWM(mask)(sine == 0), OWM_INFINITY, reflected);
  /* Nearer to zero both signs give -log(a), and the product above would underflow. */
  return OWM(select)(OWM(mask)(x < (owm_real)-0x1p-60), negative, positive);
}

OWM_INLINE owm_real OWM_PUBLIC(digamma)(owm_real x) {
  const owm_real a = OWM(abs)(x), r = 1 / a;
  const OWM(recurrence) steps = OWM(step_to_two)(a);
  /* The root is a factor, in two pieces, so that the results around it keep their digits. */
  const owm_real from_root = steps.t + OWM_PICK(0x1.13a4f4p-1f, 0x1.13a4f39528381p-1) +
                             OWM_PICK(-0x1.ab5f2p-27f, 0x1.1e563779a1f5bp-56);
  const owm_real near = OWM(fma)(from_root, OWM(digamma_fit)(steps.t + (owm_real)0.25),
                                 OWM(flip_sign)(steps.slope / steps.product, steps.below));
  const owm_real series = OWM(fma)(r, OWM(digamma_far_fit)(r * r), (owm_real)0.5);
  const owm_real far = OWM(fma)(-r, series, OWM_PUBLIC(log)(a));
  const owm_real positive = OWM(select)(OWM(mask)(a < OWM_STIRLING_FROM), near, far);

  const owm_real t = OWM(off_integer)(a);
  const owm_real cotangent = OWM_PI * OWM(sinpi)((owm_real)0.5 - OWM(abs)(t)) / OWM(sinpi)(t);
  const owm_real negative = OWM(nan_if)(OWM(mask)(t == 0), positive + r + cotangent);
  const owm_real value = OWM(select)(OWM(mask)(x < 0), negative, positive);
  return OWM(select)(OWM(mask)(a < (owm_real)0x1p-60), OWM(flip_sign)(r, ~OWM(bits)(x)), value);
}
