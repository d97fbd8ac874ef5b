/* exp and expm1, from x = n ln 2 + r with |r| <= ln 2 / 2. Included once for each precision. */

/* Past overflow, and far enough past underflow that the scale factors are exactly zero, which
 * spares masked logits the processor's slow path for subnormals. */
OWM_OPAQUE owm_real OWM(exp_ceiling) = OWM_PICK(89, 710);
OWM_OPAQUE owm_real OWM(exp_floor) = -2 * OWM_BIAS * OWM_LN2;
OWM_OPAQUE owm_real OWM(decay_floor) = -(OWM_BIAS + 64) * OWM_LN2;
/* Below this expm1 rounds to -1. */
OWM_OPAQUE owm_real OWM(expm1_floor) = -40;

typedef struct {
  owm_real n;
  owm_uint biased; /* its low bits hold n + the bias asked for */
} OWM(rounded);

/* The integer nearest to x * factor. */
OWM_INLINE OWM(rounded) OWM(round_product)(owm_real x, owm_real factor, int bias) {
  const owm_real rounder = OWM_ROUNDER + (owm_real)bias;
  const owm_real shifted = OWM(fma)(x, factor, rounder);
  return (OWM(rounded)){shifted - rounder, OWM(bits)(shifted)};
}

OWM_INLINE owm_real OWM(minus_ln2s)(owm_real x, owm_real n) {
  return OWM(fma)(n, -OWM_LN2_LO, OWM(fma)(n, -OWM_LN2_HI, x));
}

OWM_INLINE owm_real OWM(exp_reduced)(owm_real r) { return OWM(fma)(r, OWM(exp_fit)(r), 1); }

OWM_INLINE owm_real OWM(exp_clamp)(owm_real x) {
  return OWM(at_least)(OWM(at_most)(x, OWM(exp_ceiling)), OWM(exp_floor));
}

/* x 2^n, given n + 2 bias. Two factors reach both overflow and the subnormals with one rounding. */
OWM_INLINE owm_real OWM(scale)(owm_real x, owm_uint twice_biased) {
  const owm_uint half = twice_biased >> 1;
  return x * OWM(power_of_two)(half) * OWM(power_of_two)(twice_biased - half);
}

OWM_INLINE owm_real OWM_PUBLIC(exp)(owm_real x) {
  x = OWM(exp_clamp)(x);
  const OWM(rounded) k = OWM(round_product)(x, OWM_LOG2E, 2 * OWM_BIAS);
  return OWM(scale)(OWM(exp_reduced)(OWM(minus_ln2s)(x, k.n)), k.biased);
}

/* exp(-|x|): cheaper than exp, as it cannot overflow. */
OWM_INLINE owm_real OWM_PUBLIC(decay)(owm_real x) {
  x = OWM(at_least)(-OWM(abs)(x), OWM(decay_floor));
  const OWM(rounded) k = OWM(round_product)(x, OWM_LOG2E, OWM_BIAS + 64);
  const owm_real reduced = OWM(exp_reduced)(OWM(minus_ln2s)(x, k.n));
  return reduced * OWM(power_of_two)(k.biased) * (owm_real)0x1p-64;
}

/* 2^n expm1(r) + (2^n - 1), computed halved because 2^n may overflow when the result does not. */
OWM_INLINE owm_real OWM_PUBLIC(expm1)(owm_real x) {
  const owm_real clamped = OWM(at_least)(OWM(at_most)(x, OWM(exp_ceiling)), OWM(expm1_floor));
  const OWM(rounded) k = OWM(round_product)(clamped, OWM_LOG2E, OWM_BIAS - 1);
  const owm_real r = OWM(minus_ln2s)(clamped, k.n);
  const owm_real reduced = OWM(fma)(r * r, OWM(expm1_fit)(r), r);
  const owm_real half_scale = OWM(power_of_two)(k.biased);
  const owm_real half = OWM(fma)(half_scale, reduced, half_scale - (owm_real)0.5);
  /* Halving would cost a subnormal its last bit, and the sum would cost -0 its sign. */
  return OWM(select)(OWM(mask)(OWM(abs)(x) < (owm_real)0x1p-60), x, half + half);
}
