/* Minimax polynomials of the vector math. Written by tools/fit_math.py: do not edit.
 * Errors are relative to the identity's value, before the coefficients are rounded. */
#ifndef OW_MATH_FITS_H
#define OW_MATH_FITS_H

/* exp(r) = 1 + r P(r); P on [-0.3467, 0.3467], error 2^-23.4. */
OWM_INLINE float owm_exp_fit_f32(float x) {
  float p = 8.290302083e-03f;
  p = owm_fma_f32(p, x, 4.189809847e-02f);
  p = owm_fma_f32(p, x * x, owm_fma_f32(1.666763725e-01f, x, 4.999914828e-01f));
  p = owm_fma_f32(p, x, 9.999997067e-01f);
  return p;
}

/* exp(r) = 1 + r P(r); P on [-0.3467, 0.3467], error 2^-58.0. */
OWM_INLINE double owm_exp_fit_f64(double x) {
  double p = 2.49914096190376744e-08;
  p = owm_fma_f64(p, x, 2.76310871111040938e-07);
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.75576270718352989e-06, x, 2.48014904974549916e-05));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.98412694360039108e-04, x, 1.38888889464765177e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(8.33333333355027427e-03, x, 4.16666666665174018e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.66666666666662161e-01, x, 5.00000000000001221e-01));
  p = owm_fma_f64(p, x, 1.00000000000000000e+00);
  return p;
}

/* expm1(r) = r + r^2 P(r); P on [-0.3467, 0.3467], error 2^-26.2. */
OWM_INLINE float owm_expm1_fit_f32(float x) {
  float p = 1.388253234e-03f;
  p = owm_fma_f32(p, x, 8.366538397e-03f);
  p = owm_fma_f32(p, x * x, owm_fma_f32(4.166720014e-02f, x, 1.666654349e-01f));
  p = owm_fma_f32(p, x, 4.999999815e-01f);
  return p;
}

/* expm1(r) = r + r^2 P(r); P on [-0.3467, 0.3467], error 2^-61.7. */
OWM_INLINE double owm_expm1_fit_f64(double x) {
  double p = 2.08753342123018472e-09;
  p = owm_fma_f64(p, x, 2.51090087907777463e-08);
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.75574027006031161e-07, x, 2.75572442955101413e-06));
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.48015871723890917e-05, x, 1.98412698860362833e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.38888888889624872e-03, x, 8.33333333332166720e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(4.16666666666665117e-02, x, 1.66666666666666768e-01));
  p = owm_fma_f64(p, x, 5.00000000000000000e-01);
  return p;
}

/* r coth(r) = 1 + r^2 P(r^2); P on [0, 0.03005], error 2^-28.8. */
OWM_INLINE float owm_coth_fit_f32(float x) {
  float p = -2.213398097e-02f;
  p = owm_fma_f32(p, x, 3.333325140e-01f);
  return p;
}

/* r coth(r) = 1 + r^2 P(r^2); P on [0, 0.03005], error 2^-60.0. */
OWM_INLINE double owm_coth_fit_f64(double x) {
  double p = 2.11871579090383493e-05;
  p = owm_fma_f64(p, x, -2.11633941349597716e-04);
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.11640202269821340e-03, x, -2.22222222216108926e-02));
  p = owm_fma_f64(p, x, 3.33333333333332038e-01);
  return p;
}

/* 2 atanh(s) = 2 s + s^3 P(s^2); P on [0, 0.02945], error 2^-30.2. */
OWM_INLINE float owm_atanh_fit_f32(float x) {
  float p = 2.987215690e-01f;
  p = owm_fma_f32(p, x, 3.997752688e-01f);
  p = owm_fma_f32(p, x, 6.666677649e-01f);
  return p;
}

/* 2 atanh(s) = 2 s + s^3 P(s^2); P on [0, 0.02945], error 2^-59.5. */
OWM_INLINE double owm_atanh_fit_f64(double x) {
  double p = 1.47964366279556780e-01;
  p = owm_fma_f64(p, x, 1.53140044558188443e-01);
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.81835660238177765e-01, x, 2.22221985425970853e-01));
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.85714287426646230e-01, x, 3.99999999994135325e-01));
  p = owm_fma_f64(p, x, 6.66666666666673402e-01);
  return p;
}

/* 2 atanh(s) = 2 s + s^3 P(s^2); P on [0, 0.1111], error 2^-27.7. */
OWM_INLINE float owm_atanh_wide_fit_f32(float x) {
  float p = 2.802445549e-01f;
  p = owm_fma_f32(p, x, 2.799914065e-01f);
  p = owm_fma_f32(p, x, 4.002169919e-01f);
  p = owm_fma_f32(p, x, 6.666641313e-01f);
  return p;
}

/* 2 atanh(s) = 2 s + s^3 P(s^2); P on [0, 0.1111], error 2^-59.4. */
OWM_INLINE double owm_atanh_wide_fit_f64(double x) {
  double p = 1.70186309610940667e-01;
  p = owm_fma_f64(p, x, 8.34006993706480071e-02);
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.21060938397065276e-01, x, 1.33009725843021148e-01));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.53865600018805171e-01, x, 1.81817439211982346e-01));
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.22222239698318919e-01, x, 2.85714285478525565e-01));
  p = owm_fma_f64(p, x, 4.00000000001572487e-01);
  p = owm_fma_f64(p, x, 6.66666666666663077e-01);
  return p;
}

/* erf(x) = x + x P(x^2); P on [0, 1], error 2^-24.6. */
OWM_INLINE float owm_erf_fit_f32(float x) {
  float p = -5.631432618e-04f;
  p = owm_fma_f32(p, x, 4.917554026e-03f);
  p = owm_fma_f32(p, x * x, owm_fma_f32(-2.671131349e-02f, x, 1.128018018e-01f));
  p = owm_fma_f32(p, x, -3.761232619e-01f);
  p = owm_fma_f32(p, x, 1.283791225e-01f);
  return p;
}

/* erf(x) = x + x P(x^2); P on [0, 1], error 2^-56.9. */
OWM_INLINE double owm_erf_fit_f64(double x) {
  double p = -7.77947402816790680e-10;
  p = owm_fma_f64(p, x, 1.37109830677663770e-08);
  p = owm_fma_f64(p, x * x, owm_fma_f64(-1.62063142851308319e-07, x, 1.64471316247336881e-06));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-1.49247123047568156e-05, x, 1.20552935769395057e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-8.54832592931147137e-04, x, 5.22397760611830256e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-2.68661706431114304e-02, x, 1.12837916709441849e-01));
  p = owm_fma_f64(p, x, -3.76126389031835207e-01);
  p = owm_fma_f64(p, x, 1.28379167095512559e-01);
  return p;
}

/* erf(1 + t) = 1 - P(t)^4; P on [0, 3], error 2^-25.1. */
OWM_INLINE float owm_erfc_root_fit_f32(float x) {
  float p = -1.645128642e-04f;
  p = owm_fma_f32(p, x, 1.866733018e-03f);
  p = owm_fma_f32(p, x * x, owm_fma_f32(-6.265756268e-03f, x, -3.141667346e-03f));
  p = owm_fma_f32(p, x * x, owm_fma_f32(5.057908258e-02f, x, 4.366966451e-03f));
  p = owm_fma_f32(p, x, -4.154883617e-01f);
  p = owm_fma_f32(p, x, 6.297695416e-01f);
  return p;
}

/* erf(1 + t) = 1 - P(t)^8; P on [0, 5], error 2^-57.5. */
OWM_INLINE double owm_erfc_root_fit_f64(double x) {
  double p = 8.12409450771909892e-14;
  p = owm_fma_f64(p, x, -2.40599822943439393e-12);
  p = owm_fma_f64(p, x * x, owm_fma_f64(3.33323613173369228e-11, x, -2.90643913098400754e-10));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.78066648679787186e-09, x, -7.57274221673306135e-09));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.73200351400439807e-08, x, 1.16150786645179209e-08));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-1.24739524513390757e-07, x, -4.85872399922554064e-08));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-4.51771639688304512e-06, x, 5.08587774461395094e-05));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-2.53153496409413562e-05, x, -1.29359518743933448e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.60354707483602702e-03, x, 1.87181442771242289e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-4.04575026117668032e-02, x, -2.61779041825582148e-01));
  p = owm_fma_f64(p, x, 7.93580187443846063e-01);
  return p;
}

/* sin(r) = r + r^3 P(r^2); P on [0, 0.6241], error 2^-27.9. */
OWM_INLINE float owm_sin_fit_f32(float x) {
  float p = -1.951145630e-04f;
  p = owm_fma_f32(p, x, 8.332132958e-03f);
  p = owm_fma_f32(p, x, -1.666665418e-01f);
  return p;
}

/* sin(r) = r + r^3 P(r^2); P on [0, 0.6241], error 2^-57.8. */
OWM_INLINE double owm_sin_fit_f64(double x) {
  double p = 1.58943174940981103e-10;
  p = owm_fma_f64(p, x, -2.50507155408722190e-08);
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.75573134209293700e-06, x, -1.98412698290284344e-04));
  p = owm_fma_f64(p, x, 8.33333333332143995e-03);
  p = owm_fma_f64(p, x, -1.66666666666666269e-01);
  return p;
}

/* cos(r) = 1 + r^2 P(r^2); P on [0, 0.6241], error 2^-24.6. */
OWM_INLINE float owm_cos_fit_f32(float x) {
  float p = -1.358831767e-03f;
  p = owm_fma_f32(p, x, 4.165551428e-02f);
  p = owm_fma_f32(p, x, -4.999988052e-01f);
  return p;
}

/* cos(r) = 1 + r^2 P(r^2); P on [0, 0.6241], error 2^-64.3. */
OWM_INLINE double owm_cos_fit_f64(double x) {
  double p = -1.13518890455733751e-11;
  p = owm_fma_f64(p, x, 2.08755540380716614e-09);
  p = owm_fma_f64(p, x * x, owm_fma_f64(-2.75573128965395892e-07, x, 2.48015872832448234e-05));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-1.38888888888603532e-03, x, 4.16666666666664562e-02));
  p = owm_fma_f64(p, x, -5.00000000000000000e-01);
  return p;
}

/* log2((1 + s) / (1 - s)) = s P(s^2); P on [0, 0.02945], error 2^-37.8. */
OWM_INLINE double owm_pow_log2_fit_f64(double x) {
  double p = 3.40744997349005374e-01;
  p = owm_fma_f64(p, x, 4.11671874563857121e-01);
  p = owm_fma_f64(p, x * x, owm_fma_f64(5.77083599913895795e-01, x, 9.61796673257163004e-01));
  p = owm_fma_f64(p, x, 2.88539008179016143e+00);
  return p;
}

/* 2^r = 1 + r P(r); P on [-0.5, 0.5], error 2^-28.9. */
OWM_INLINE double owm_pow_exp2_fit_f64(double x) {
  double p = 1.53533733622190037e-04;
  p = owm_fma_f64(p, x, 1.33988743021988240e-03);
  p = owm_fma_f64(p, x * x, owm_fma_f64(9.61843731491603127e-03, x, 5.55033247103330213e-02));
  p = owm_fma_f64(p, x, 2.40226479139658555e-01);
  p = owm_fma_f64(p, x, 6.93147202855589062e-01);
  return p;
}

/* 2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2); P on [0, 0.02945], error 2^-66.3. */
OWM_INLINE double owm_pow_atanh_fit_f64(double x) {
  double p = 1.31966982986866099e-01;
  p = owm_fma_f64(p, x, 1.32567787660030717e-01);
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.53867589680172223e-01, x, 1.81817843324219408e-01));
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.22222225203097395e-01, x, 2.85714285700974624e-01));
  p = owm_fma_f64(p, x, 4.00000000000022615e-01);
  return p;
}

#endif
