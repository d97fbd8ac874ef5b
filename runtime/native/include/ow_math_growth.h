/* exp2, log2, sinh, cosh and erfc, from the pieces of exp and log. Included once for each
 * precision. */

OWM_OPAQUE owm_real OWM(exp2_highest) = OWM_BIAS + 2, OWM(exp2_lowest) = -2 * OWM_BIAS;
/* Past the overflow of cosh, while a quarter of exp is still finite. */
OWM_OPAQUE owm_real OWM(cosh_ceiling) = OWM_PICK(89.5f, 710.6);
/* Beyond this erfc rounds to 0. */
OWM_OPAQUE owm_real OWM(erfc_ceiling) = OWM_PICK(11, 28);

OWM_INLINE owm_real OWM_PUBLIC(exp2)(owm_real x) {
  x = OWM(at_least)(OWM(at_most)(x, OWM(exp2_highest)), OWM(exp2_lowest));
  const OWM(rounded) k = OWM(round_product)(x, 1, 2 * OWM_BIAS);
  return OWM(scale)(OWM(exp_reduced)((x - k.n) * OWM_LN2), k.biased);
}

OWM_INLINE owm_real OWM_PUBLIC(log2)(owm_real x) {
  const OWM(factored) parts = OWM(factor)(x);
  const owm_real f = parts.m - 1, s = f / (2 + f);
  const owm_real natural = OWM(log1p_series)(f, s, OWM(atanh_fit)(s * s));
  return OWM(nan_if)(OWM(mask)(x < 0), OWM(log_limits)(x, OWM(fma)(natural, OWM_LOG2E, parts.k)));
}

/* (exp(|x|) - less) / 4, which is finite wherever cosh is. */
OWM_INLINE owm_real OWM(quarter_exp)(owm_real x, owm_real less) {
  const owm_real a = OWM(at_most)(OWM(abs)(x), OWM(cosh_ceiling));
  const OWM(rounded) k = OWM(round_product)(a, OWM_LOG2E, OWM_BIAS - 2);
  const owm_real r = OWM(minus_ln2s)(a, k.n), scale = OWM(power_of_two)(k.biased);
  return OWM(fma)(scale, OWM(fma)(r * r, OWM(expm1_fit)(r), r), scale - less / 4);
}

/* (E + E / (E + 1)) / 2 with E = expm1(|x|), in which nothing cancels. */
OWM_INLINE owm_real OWM_PUBLIC(sinh)(owm_real x) {
  const owm_real q = OWM(quarter_exp)(x, 1);
  const owm_real size = OWM(fma)(q / (q + (owm_real)0.25), (owm_real)0.5, q + q);
  return OWM(select)(OWM(mask)(OWM(abs)(x) < (owm_real)0x1p-60), x, OWM(add_sign)(size, x));
}

OWM_INLINE owm_real OWM_PUBLIC(cosh)(owm_real x) {
  const owm_real q = OWM(quarter_exp)(x, 0);
  return q + q + (owm_real)0.125 / q;
}

/* exp(-a^2) over a function that is nearly linear. exp would magnify the rounding of a^2 up to a
 * thousandfold, so the square of a's upper half, which is exact, is taken apart from the rest. */
OWM_INLINE owm_real OWM_PUBLIC(erfc)(owm_real x) {
  const owm_real a = OWM(at_most)(OWM(abs)(x), OWM(erfc_ceiling));
  const owm_real upper = OWM(keep)(~(owm_uint)0 << (OWM_MANTISSA / 2 + 1), a);
  const OWM(rounded) k = OWM(round_product)(a * a, -OWM_LOG2E, 2 * OWM_BIAS);
  const owm_real r = OWM(fma)(upper - a, upper + a, OWM(minus_ln2s)(-upper * upper, k.n));
  const owm_real decay = 1 + OWM(fma)(r * r, OWM(expm1_fit)(r), r);
  const owm_real divisor = OWM(fma)(a, OWM(erfc_fit)((a - 2) / (a + 2)), 1);
  const owm_real tail = OWM(scale)(decay / divisor, k.biased);
  return OWM(select)(OWM(mask)(x < 0), 2 - tail, tail);
}
