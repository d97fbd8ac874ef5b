/* tan, and the inverses of the circular functions. Included once for each precision. */

OWM_INLINE owm_real OWM(flip_sign)(owm_real x, owm_uint flip) {
  return OWM(from_bits)(OWM(bits)(x) ^ (flip & OWM_SIGN));
}

/* sin(r) / cos(r), or -cos(r) / sin(r) after an odd number of right angles. */
OWM_INLINE owm_real OWM_PUBLIC(tan_near)(owm_real x) {
  const owm_real a = OWM(abs)(x);
  const OWM(rounded) quadrant = OWM(round_product)(a, (owm_real)0.636619772367581343076, 0);
  const owm_real r = OWM(minus_right_angles)(a, quadrant.n), z = r * r;
  const owm_real sine = OWM(fma)(r * z, OWM(sin_fit)(z), r);
  const owm_real cosine = OWM(fma)(z, OWM(cos_fit)(z), 1);
  const owm_uint odd = -(quadrant.biased & 1);
  const owm_real ratio = OWM(select)(odd, cosine, sine) / OWM(select)(odd, sine, cosine);
  return OWM(flip_sign)(ratio, odd ^ OWM(bits)(x));
}

OWM_INLINE owm_real OWM_PUBLIC(tan)(owm_real x) {
  return OWM(beyond_trig_limit)(x) ? OWM_LIBM(tan)(x) : OWM_PUBLIC(tan_near)(x);
}

/* turns pi - angle */
OWM_INLINE owm_real OWM(rest_of)(owm_real turns, owm_real angle) {
  return turns * OWM_PI - (angle - turns * OWM_PI_LO);
}

/* asin(a) up to a = 1/2, and where `steep` is set acos(a), as 2 asin(sqrt((1 - a) / 2)). */
OWM_INLINE owm_real OWM(arc)(owm_real a, owm_uint steep) {
  const owm_real z = OWM(select)(steep, (1 - a) / 2, a * a);
  const owm_real root = OWM_LIBM(sqrt)(z), s = OWM(select)(steep, root + root, a);
  return OWM(fma)(s * z, OWM(asin_fit)(z), s);
}

OWM_INLINE owm_real OWM_PUBLIC(asin)(owm_real x) {
  const owm_uint steep = OWM(mask)(OWM(abs)(x) > (owm_real)0.5);
  const owm_real arc = OWM(arc)(OWM(abs)(x), steep);
  return OWM(add_sign)(OWM(select)(steep, OWM(rest_of)(0.5, arc), arc), x);
}

OWM_INLINE owm_real OWM_PUBLIC(acos)(owm_real x) {
  const owm_uint steep = OWM(mask)(OWM(abs)(x) > (owm_real)0.5);
  const owm_real arc = OWM(arc)(OWM(abs)(x), steep);
  const owm_real at_ends = OWM(select)(OWM(mask)(x < 0), OWM(rest_of)(1, arc), arc);
  return OWM(select)(steep, at_ends, OWM(rest_of)(0.5, OWM(add_sign)(arc, x)));
}

/* For |t| <= 1. */
OWM_INLINE owm_real OWM(small_atan)(owm_real t) {
  return OWM(fma)(t * (t * t), OWM(atan_fit)(t * t), t);
}

OWM_INLINE owm_real OWM_PUBLIC(atan)(owm_real x) {
  const owm_real a = OWM(abs)(x);
  const owm_uint steep = OWM(mask)(a > 1);
  const owm_real angle = OWM(small_atan)(OWM(select)(steep, 1 / a, a));
  return OWM(add_sign)(OWM(select)(steep, OWM(rest_of)(0.5, angle), angle), x);
}

/* The angle is measured from the nearest axis. Equal sizes may be zeros or infinities. */
OWM_INLINE owm_real OWM_PUBLIC(atan2)(owm_real y, owm_real x) {
  const owm_real a = OWM(abs)(y), b = OWM(abs)(x);
  const owm_uint steep = OWM(mask)(a > b), behind = -(OWM(bits)(x) >> (OWM_WIDTH - 1));
  const owm_real slanted = OWM(small_atan)(OWM(select)(steep, b, a) / OWM(select)(steep, a, b));
  const owm_real diagonal = OWM(keep)(OWM(mask)(a != 0), OWM_PI / 4);
  const owm_real angle = OWM(select)(OWM(mask)(a == b), diagonal, slanted);
  const owm_real turns = OWM(select)(steep, 0.5, OWM(keep)(behind, 1));
  return OWM(add_sign)(OWM(rest_of)(turns, OWM(flip_sign)(angle, ~(steep ^ behind))), y);
}
