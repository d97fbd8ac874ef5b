/* sin and cos, from |x| = n pi/2 + r with |r| about pi/4 at most. Included once for each precision.
 *
 * Near a multiple of pi/2 nearly every bit of x cancels, so pi/2 is subtracted in pieces whose
 * products with n are exact. How large n may be for that sets OW_TRIG_LIMIT_F32 and _F64. */

OWM_INLINE owm_real OWM(minus_right_angles)(owm_real x, owm_real n) {
#if OWM_WIDTH == 64
  x = owm_fma_f64(n, -0x1.921fb544p0, x);
  x = owm_fma_f64(n, -0x1.0b462p-34, x);
  x = owm_fma_f64(n, 0x1.cb3b399ep-55, x);
  return owm_fma_f64(n, -0x1.1701b839a252p-88, x);
#elif OWM_HAVE_FMA
  x = owm_fma_f32(n, -0x1.921fb6p0f, x);
  x = owm_fma_f32(n, 0x1.777a5cp-25f, x);
  return owm_fma_f32(n, 0x1.ee59dap-50f, x);
#else
  return (float)(x - n * 0x1.921fb544p0 - n * 0x1.0b4611a626331p-34);
#endif
}

/* sin(a + turns pi/2) for a >= 0, with its sign flipped by the top bit of `flip`. */
OWM_INLINE owm_real OWM(turned_sine)(owm_real a, int turns, owm_uint flip) {
  const OWM(rounded) quadrant = OWM(round_product)(a, (owm_real)0.636619772367581343076, turns);
  const owm_real r = OWM(minus_right_angles)(a, quadrant.n), z = r * r;
  const owm_real sine = OWM(fma)(r * z, OWM(sin_fit)(z), r);
  const owm_real cosine = OWM(fma)(z, OWM(cos_fit)(z), 1);
  const owm_real value = OWM(select)(-(quadrant.biased & 1), cosine, sine);
  const owm_uint sign = (quadrant.biased << (OWM_WIDTH - 2) ^ flip) & OWM_SIGN;
  return OWM(from_bits)(OWM(bits)(value) ^ sign);
}

OWM_INLINE owm_real OWM_PUBLIC(sin_near)(owm_real x) {
  return OWM(turned_sine)(OWM(abs)(x), 0, OWM(bits)(x));
}

OWM_INLINE owm_real OWM_PUBLIC(cos_near)(owm_real x) { return OWM(turned_sine)(OWM(abs)(x), 1, 0); }

OWM_INLINE int OWM(beyond_trig_limit)(owm_real x) {
  return OWM(abs)(x) > OWM_PICK(OW_TRIG_LIMIT_F32, OW_TRIG_LIMIT_F64);
}

OWM_INLINE owm_real OWM_PUBLIC(sin)(owm_real x) {
  return OWM(beyond_trig_limit)(x) ? OWM_LIBM(sin)(x) : OWM_PUBLIC(sin_near)(x);
}

OWM_INLINE owm_real OWM_PUBLIC(cos)(owm_real x) {
  return OWM(beyond_trig_limit)(x) ? OWM_LIBM(cos)(x) : OWM_PUBLIC(cos_near)(x);
}
