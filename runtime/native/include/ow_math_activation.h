/* tanh, sigmoid, softplus and erf. Included once for each precision. */

/* Beyond these tanh and erf round to 1. */
OWM_OPAQUE owm_real OWM(tanh_ceiling) = OWM_PICK(10, 20);
OWM_OPAQUE owm_real OWM(erf_ceiling) = OWM_PICK(4, 6);

/* tanh(a) = E / (E + 2) with E = expm1(2 a). For a = n ln 2 / 2 + r, expm1(2 r) = 2 r / (1 + w)
 * where w = r coth(r) - r - 1 is a very short series, and the two divisions merge into one. */
OWM_INLINE owm_real OWM_PUBLIC(tanh)(owm_real x) {
  const owm_real a = OWM(at_most)(OWM(abs)(x), OWM(tanh_ceiling));
  const OWM(rounded) k = OWM(round_product)(a, 2 * OWM_LOG2E, OWM_BIAS);
  const owm_real r = OWM(fma)(k.n, -OWM_LN2 / 2, a); /* inexact only where tanh is flat */
  const owm_real w = OWM(fma)(r * r, OWM(coth_fit)(r * r), -r);
  const owm_real scale = OWM(power_of_two)(k.biased);
  const owm_real offset = OWM(fma)(scale, (owm_real)0.5, (owm_real)-0.5);
  const owm_real top = OWM(fma)(offset, w, OWM(fma)(scale, r, offset));
  return OWM(add_sign)(top / (top + (1 + w)), x);
}

OWM_INLINE owm_real OWM_PUBLIC(sigmoid)(owm_real x) {
  const owm_real e = OWM_PUBLIC(decay)(x);
  return OWM(select)(OWM(mask)(x < 0), e, 1) / (1 + e);
}

/* max(x, 0) + log1p(exp(-|x|)). The argument of log1p is at most 1, so it needs no reduction. */
OWM_INLINE owm_real OWM_PUBLIC(softplus)(owm_real x) {
  const owm_real e = OWM_PUBLIC(decay)(x);
  const owm_real s = e / (2 + e);
  return OWM(keep)(OWM(mask)(x > 0), x) + OWM(log1p_series)(e, s, OWM(atanh_wide_fit)(s * s));
}

/* From 1 up, a root of erfc is fitted: raising it back needs no exp and damps the fit's error. */
OWM_INLINE owm_real OWM_PUBLIC(erf)(owm_real x) {
  const owm_real a = OWM(at_most)(OWM(abs)(x), OWM(erf_ceiling));
  const owm_real near_zero = OWM(fma)(a, OWM(erf_fit)(a * a), a);
  const owm_real root = OWM(erfc_root_fit)(a - 1);
  const owm_real square = root * root;
  const owm_real square_root_of_erfc = OWM_PICK(square, square * square);
  const owm_real tail = OWM(fma)(-square_root_of_erfc, square_root_of_erfc, 1);
  return OWM(add_sign)(OWM(select)(OWM(mask)(a < 1), near_zero, tail), x);
}
