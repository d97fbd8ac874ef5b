/* log and log1p, from x = 2^k m with m in [sqrt(1/2), sqrt(2)), and log(m) = 2 atanh(s) with
 * s = (m - 1) / (m + 1). Included once for each precision. */

typedef struct {
  owm_real k, m;
} OWM(factored);

/* For a positive normal x. */
OWM_INLINE OWM(factored) OWM(factor_normal)(owm_real x) {
  const owm_uint root_half = OWM(bits)((owm_real)0.707106781186547524401);
  const owm_uint shifted = OWM(bits)(x) + (OWM(bits)(1) - root_half);
  const owm_uint fraction = shifted & (((owm_uint)1 << OWM_MANTISSA) - 1);
  const owm_real exponent = OWM(from_bits)(shifted >> OWM_MANTISSA | OWM(bits)(OWM_INTEGRAL));
  const owm_real k = exponent - (OWM_INTEGRAL + OWM_BIAS);
  return (OWM(factored)){k, OWM(from_bits)(fraction + root_half)};
}

/* For a positive finite x. */
OWM_INLINE OWM(factored) OWM(factor)(owm_real x) {
  const owm_uint subnormal = OWM(mask)(x < OWM(power_of_two)(1));
  OWM(factored) parts = OWM(factor_normal)(OWM(select)(subnormal, x * OWM_INTEGRAL, x));
  parts.k -= OWM(keep)(subnormal, OWM_MANTISSA);
  return parts;
}

/* log(1 + f) = 2 s + s^3 fit. Since 2 s = f - s f, the rounding of s only reaches a correction. */
OWM_INLINE owm_real OWM(log1p_series)(owm_real f, owm_real s, owm_real fit) {
  return OWM(fma)(s, OWM(fma)(s * s, fit, -f), f);
}

/* log(2^k (1 + f)) */
OWM_INLINE owm_real OWM(log_reduced)(owm_real k, owm_real f) {
  const owm_real s = f / (2 + f);
  return OWM(fma)(k, OWM_LN2, OWM(log1p_series)(f, s, OWM(atanh_fit)(s * s)));
}

/* The logarithm of x >= 0 or NaN, given one that is right for positive finite x. */
OWM_INLINE owm_real OWM(log_limits)(owm_real x, owm_real logarithm) {
  const owm_real limit = OWM(select)(OWM(mask)(x == 0), -OWM_INFINITY, logarithm);
  return OWM(select)(OWM(mask)(x < OWM_INFINITY), limit, x);
}

OWM_INLINE owm_real OWM_PUBLIC(log)(owm_real x) {
  const OWM(factored) parts = OWM(factor)(x);
  const owm_real logarithm = OWM(log_reduced)(parts.k, parts.m - 1);
  return OWM(nan_if)(OWM(mask)(x < 0), OWM(log_limits)(x, logarithm));
}

OWM_INLINE owm_real OWM_PUBLIC(log1p)(owm_real x) {
  const owm_real sum = 1 + x;
  const OWM(factored) parts = OWM(factor_normal)(sum);
  /* m - 1 has lost the low bits of x; x 2^-k + (2^-k - 1) has not. 2^-k is made four times too
   * large to keep it normal. */
  const owm_uint exponent = OWM(bits)(sum) - OWM(bits)(parts.m);
  const owm_real offset = OWM(fma)(OWM(from_bits)(OWM(bits)(4) - exponent), (owm_real)0.25, -1);
  const owm_real f = OWM(from_bits)(OWM(bits)(x) - exponent) + offset;
  const owm_real logarithm = OWM(add_sign)(OWM(log_reduced)(parts.k, f), x);
  return OWM(nan_if)(OWM(mask)(sum < 0), OWM(log_limits)(sum, logarithm));
}
