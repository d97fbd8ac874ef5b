/* pow, as exp(y log |x|). The product magnifies the logarithm's error up to a thousandfold, so
 * both steps carry extra precision: enough that a result which can be exact, is.
 * Included once for each precision. */

#if OWM_WIDTH == 32

OWM_OPAQUE double owm_exp2_ceiling = 200, owm_exp2_floor = -200;

/* base^y for base >= 0, computed in float64. NaN for the cases 0^0, inf^0 and 1^inf. */
OWM_INLINE float owm_pow_positive_f32(float base, float y) {
  const owm_factored_f32 parts = owm_factor_f32(base);
  const double k = owm_log_limits_f32(base, parts.k), m = parts.m;
  const double s = (m - 1) / (m + 1);
  const double product = y * owm_fma_f64(s, owm_pow_log2_fit_f64(s * s), k);
  const double t = owm_at_least_f64(owm_at_most_f64(product, owm_exp2_ceiling), owm_exp2_floor);
  const owm_rounded_f64 whole = owm_round_product_f64(t, 1, 1023);
  const double r = t - whole.n;
  return (float)(owm_fma_f64(r, owm_pow_exp2_fit_f64(r), 1) * owm_power_of_two_f64(whole.biased));
}

#else

/* The unevaluated sum hi + lo. */
typedef struct {
  double hi, lo;
} owm_pair;

/* a + b exactly, given |a| >= |b| or a = 0. */
OWM_INLINE owm_pair owm_exact_sum(double a, double b) {
  const double hi = a + b;
  return (owm_pair){hi, a - hi + b};
}

/* a b, exactly with FMA and to 100 bits without. */
OWM_INLINE owm_pair owm_exact_product(double a, double b) {
  const double hi = a * b;
#if OWM_HAVE_FMA
  return (owm_pair){hi, owm_fma_f64(a, b, -hi)};
#else
  const double a_hi = owm_keep_f64(UINT64_MAX << 27, a), a_lo = a - a_hi;
  const double b_hi = owm_keep_f64(UINT64_MAX << 27, b), b_lo = b - b_hi;
  return (owm_pair){hi, a_hi * b_hi - hi + a_hi * b_lo + a_lo * b_hi + a_lo * b_lo};
#endif
}

/* log(x) to about 63 bits, for positive finite x. */
OWM_INLINE owm_pair owm_log_pair(double x) {
  const owm_factored_f64 parts = owm_factor_f64(x);
  const double f = parts.m - 1;
  const owm_pair divisor = owm_exact_sum(2, f);
  const double reciprocal = 1 / divisor.hi, s = f * reciprocal;
  const owm_pair back = owm_exact_product(s, divisor.hi);
  const double s_lo = owm_fma_f64(-s, divisor.lo, f - back.hi - back.lo) * reciprocal;

  /* 2 atanh(s) = 2 s + 2/3 s^3 + s^5 fit. Only the last term is small enough for one double. */
  const owm_pair two_thirds = {0x1.5555555555555p-1, 0x1.5555555555555p-55};
  const owm_pair square = owm_exact_product(s, s);
  const double z = square.hi;
  const owm_pair cube = owm_exact_product(s, z);
  const owm_pair cubic = owm_exact_product(cube.hi, two_thirds.hi);
  const double slope = owm_fma_f64(z, owm_fma_f64(z, 2, 2), 2); /* 2 / (1 - s^2) */
  double lo = owm_fma_f64(owm_fma_f64(s, square.lo, cube.lo), two_thirds.hi, cubic.lo);
  lo = owm_fma_f64(parts.k, OWM_LN2_LO, owm_fma_f64(s_lo, slope, lo));
  lo = owm_fma_f64(cube.hi, owm_fma_f64(z, owm_pow_atanh_fit_f64(z), two_thirds.lo), lo);

  const owm_pair linear = owm_exact_sum(parts.k * OWM_LN2_HI, 2 * s);
  const owm_pair sum = owm_exact_sum(linear.hi, cubic.hi);
  return owm_exact_sum(sum.hi, lo + (linear.lo + sum.lo));
}

/* base^y for base >= 0. NaN for the cases 0^0, inf^0 and 1^inf. */
OWM_INLINE double owm_pow_positive_f64(double base, double y) {
  const owm_pair logarithm = owm_log_pair(base);
  const owm_pair product = owm_exact_product(y, owm_log_limits_f64(base, logarithm.hi));
  const double hi = owm_exp_clamp_f64(product.hi);
  const uint64_t moderate = owm_mask_f64(owm_abs_f64(product.hi) < 1000); /* else lo may be NaN */
  const double lo = owm_keep_f64(moderate, owm_fma_f64(y, logarithm.lo, product.lo));

  const owm_rounded_f64 k = owm_round_product_f64(hi, OWM_LOG2E, 2 * OWM_BIAS);
  const double r_hi = owm_fma_f64(k.n, -OWM_LN2_HI, hi), r_lo = owm_fma_f64(k.n, -OWM_LN2_LO, lo);
  const double r = r_hi + r_lo;
  const owm_pair linear = owm_exact_sum(1, r_hi);
  const double rest = owm_fma_f64(r * r, owm_expm1_fit_f64(r), r_lo + linear.lo);
  return owm_scale_f64(linear.hi + rest, k.biased);
}

#endif

OWM_OPAQUE owm_real OWM(unit_base) = 1;

/* Masks are applied one at a time: gcc cannot combine them for SSE2 doubles. */
OWM_INLINE owm_real OWM_PUBLIC(pow)(owm_real x, owm_real y) {
  const owm_real base = OWM(abs)(x), size = OWM(abs)(y);
  /* 1^y and x^0 are 1 even when the other argument is infinite or NaN. */
  const owm_real exponent = OWM(keep)(OWM(mask)(base != OWM(unit_base)), y);
  const owm_real magnitude = OWM(select)(OWM(mask)(exponent == 0), 1, OWM(pow_positive)(base, y));

  /* Round y so that its last bit is its parity. Larger numbers, infinity too, are all even. */
  const owm_real small = OWM(select)(OWM(mask)(size >= 2 * OWM_INTEGRAL), 0, size);
  const owm_real rounder = OWM(keep)(OWM(mask)(small < OWM_INTEGRAL), OWM_INTEGRAL);
  const owm_real shifted = small + rounder;
  const owm_uint fractional = OWM(mask)(shifted - rounder != small);
  const owm_uint odd = OWM(bits)(shifted) << (OWM_WIDTH - 1) & ~fractional;

  /* A finite negative x has no fractional power. x - x is NaN unless x is finite. */
  const owm_uint undefined = OWM(mask)(OWM(keep)(fractional, x + (x - x)) < 0);
  return OWM(nan_if)(undefined, OWM(add_sign)(magnitude, OWM(keep)(odd, x)));
}
