/* Minimax polynomials of the vector math. Written by tools/fit_math.py: do not edit.
 * Errors are relative to the identity's value, before the coefficients are rounded. */
#ifndef OW_MATH_SPECIAL_FITS_H
#define OW_MATH_SPECIAL_FITS_H

/* erfc(x) = exp(-x^2) / (1 + x P((x - 2) / (x + 2))); P on [-1, 0.6923], error 2^-25.2. */
OWM_INLINE float owm_erfc_fit_f32(float x) {
  float p = 4.070686889e-04f;
  p = owm_fma_f32(p, x, -3.281463638e-04f);
  p = owm_fma_f32(p, x * x, owm_fma_f32(-2.900698295e-03f, x, 4.161328944e-04f));
  p = owm_fma_f32(p, x * x, owm_fma_f32(1.129345678e-02f, x, 1.456726514e-03f));
  p = owm_fma_f32(p, x * x, owm_fma_f32(-4.591879693e-02f, x, -8.915955066e-03f));
  p = owm_fma_f32(p, x, 3.591177545e-01f);
  p = owm_fma_f32(p, x, 1.457746553e+00f);
  return p;
}

/* erfc(x) = exp(-x^2) / (1 + x P((x - 2) / (x + 2))); P on [-1, 0.8667], error 2^-56.8. */
OWM_INLINE double owm_erfc_fit_f64(double x) {
  double p = 2.58978522085318119e-09;
  p = owm_fma_f64(p, x, 4.00414426944915411e-08);
  p = owm_fma_f64(p, x * x, owm_fma_f64(7.06556004962560623e-08, x, -2.30881462907701467e-07));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-7.29151208815317045e-07, x, 2.71974505803752955e-07));
  p = owm_fma_f64(p, x * x, owm_fma_f64(3.31922760640655835e-06, x, 2.54773470124167858e-06));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-8.94306127416089296e-06, x, -1.77299060315758204e-05));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.15394306854721703e-05, x, 6.73676261142761690e-05));
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.44877356236366625e-05, x, -1.87175622175620116e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-2.23397620213468707e-04, x, 4.05531739884170306e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(9.55931629641855723e-04, x, -6.59196767138582823e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-3.34602577320824556e-03, x, 5.37410961968269466e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.14403267330680288e-02, x, 1.43560039176862295e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-4.59376469693140582e-02, x, -8.91446191419743850e-03));
  p = owm_fma_f64(p, x, 3.59118406483224406e-01);
  p = owm_fma_f64(p, x, 1.45774653362615458e+00);
  return p;
}

/* asin(s) = s + s^3 P(s^2); P on [0, 0.25], error 2^-27.6. */
OWM_INLINE float owm_asin_fit_f32(float x) {
  float p = 4.216612834e-02f;
  p = owm_fma_f32(p, x, 2.417960898e-02f);
  p = owm_fma_f32(p, x * x, owm_fma_f32(4.547036048e-02f, x, 7.495297723e-02f));
  p = owm_fma_f32(p, x, 1.666675248e-01f);
  return p;
}

/* asin(s) = s + s^3 P(s^2); P on [0, 0.25], error 2^-55.9. */
OWM_INLINE double owm_asin_fit_f64(double x) {
  double p = 3.19122248311874343e-02;
  p = owm_fma_f64(p, x, -1.62241948301642749e-02);
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.95282340480527963e-02, x, 6.52798410180339614e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.21692103123905299e-02, x, 1.38852355408882432e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.73597047700967504e-02, x, 2.23717580489792983e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(3.03819591370665630e-02, x, 4.46428568283256666e-02));
  p = owm_fma_f64(p, x, 7.50000000033701347e-02);
  p = owm_fma_f64(p, x, 1.66666666666654084e-01);
  return p;
}

/* atan(t) = t + t^3 P(t^2); P on [0, 1], error 2^-25.8. */
OWM_INLINE float owm_atan_fit_f32(float x) {
  float p = 2.920754866e-03f;
  p = owm_fma_f32(p, x, -1.636817165e-02f);
  p = owm_fma_f32(p, x * x, owm_fma_f32(4.321224482e-02f, x, -7.552245672e-02f));
  p = owm_fma_f32(p, x * x, owm_fma_f32(1.066601875e-01f, x, -1.421105869e-01f));
  p = owm_fma_f32(p, x, 1.999377322e-01f);
  p = owm_fma_f32(p, x, -3.333315275e-01f);
  return p;
}

/* atan(t) = t + t^3 P(t^2); P on [0, 1], error 2^-57.6. */
OWM_INLINE double owm_atan_fit_f64(double x) {
  double p = 1.32254489152201770e-05;
  p = owm_fma_f64(p, x, -1.52164622705249061e-04);
  p = owm_fma_f64(p, x * x, owm_fma_f64(8.31339352788366503e-04, x, -2.88496855445944571e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(7.19660174092278272e-03, x, -1.39007013692452695e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.19850060069039684e-02, x, -2.99039853386599171e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(3.66419928617887983e-02, x, -4.21918309016835469e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(4.72232384461939506e-02, x, -5.25351905014912676e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(5.88052793118472236e-02, x, -6.66640407818143155e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(7.69227984196743098e-02, x, -9.09090700323660073e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.11111110070411342e-01, x, -1.42857142825756650e-01));
  p = owm_fma_f64(p, x, 1.99999999999514705e-01);
  p = owm_fma_f64(p, x, -3.33333333333330706e-01);
  return p;
}

/* sin(pi t) / pi = t + t^3 P(t^2); P on [0, 0.25], error 2^-27.3. */
OWM_INLINE float owm_sinpi_fit_f32(float x) {
  float p = 2.472502671e-02f;
  p = owm_fma_f32(p, x, -1.904473787e-01f);
  p = owm_fma_f32(p, x, 8.117164079e-01f);
  p = owm_fma_f32(p, x, -1.644933364e+00f);
  return p;
}

/* sin(pi t) / pi = t + t^3 P(t^2); P on [0, 0.25], error 2^-61.7. */
OWM_INLINE double owm_sinpi_fit_f64(double x) {
  double p = 2.44993374279494438e-07;
  p = owm_fma_f64(p, x, -6.97206761583444314e-06);
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.48427830557437354e-04, x, -2.34608089379493125e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(2.61478478054627539e-02, x, -1.90751824121501379e-01));
  p = owm_fma_f64(p, x, 8.11742425283340063e-01);
  p = owm_fma_f64(p, x, -1.64493406684822641e+00);
  return p;
}

/* lgamma(x) = (x - 1) (x - 2) P(x - 7/4); P on [-0.5001, 0.5001], error 2^-27.5. */
OWM_INLINE float owm_lgamma_fit_f32(float x) {
  float p = 6.614399585e-04f;
  p = owm_fma_f32(p, x, -1.238505748e-03f);
  p = owm_fma_f32(p, x * x, owm_fma_f32(2.065808241e-03f, x, -4.191597711e-03f));
  p = owm_fma_f32(p, x * x, owm_fma_f32(8.779461374e-03f, x, -1.905640502e-02f));
  p = owm_fma_f32(p, x * x, owm_fma_f32(4.452033254e-02f, x, -1.194815402e-01f));
  p = owm_fma_f32(p, x, 4.501393128e-01f);
  return p;
}

/* lgamma(x) = (x - 1) (x - 2) P(x - 7/4); P on [-0.5001, 0.5001], error 2^-59.0. */
OWM_INLINE double owm_lgamma_fit_f64(double x) {
  double p = -8.54456123391452896e-07;
  p = owm_fma_f64(p, x, 1.50586908033614176e-06);
  p = owm_fma_f64(p, x * x, owm_fma_f64(-1.69812391624792276e-06, x, 3.20685281348830940e-06));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-6.50568273277610311e-06, x, 1.20398103631262248e-05));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-2.22671735824904449e-05, x, 4.16890524336323330e-05));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-7.84636104946920417e-05, x, 1.48518599133912719e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-2.83190469919686880e-04, x, 5.44896865850986079e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-1.06056608287407022e-03, x, 2.09553388477403540e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-4.22619412571199806e-03, x, 8.77637042516247502e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(-1.90539578302501081e-02, x, 4.45204471985103517e-02));
  p = owm_fma_f64(p, x, -1.19481586625242733e-01);
  p = owm_fma_f64(p, x, 4.50139312109256284e-01);
  return p;
}

/* digamma(x) = (x - root) P(x - 7/4); P on [-0.5001, 0.5001], error 2^-27.5. */
OWM_INLINE float owm_digamma_fit_f32(float x) {
  float p = -3.292073961e-03f;
  p = owm_fma_f32(p, x, 5.540831570e-03f);
  p = owm_fma_f32(p, x * x, owm_fma_f32(-7.696413655e-03f, x, 1.374557744e-02f));
  p = owm_fma_f32(p, x * x, owm_fma_f32(-2.491701337e-02f, x, 4.482160197e-02f));
  p = owm_fma_f32(p, x * x, owm_fma_f32(-8.228418617e-02f, x, 1.571194178e-01f));
  p = owm_fma_f32(p, x, -3.262546487e-01f);
  p = owm_fma_f32(p, x, 8.581832206e-01f);
  return p;
}

/* digamma(x) = (x - root) P(x - 7/4); P on [-0.5001, 0.5001], error 2^-58.1. */
OWM_INLINE double owm_digamma_fit_f64(double x) {
  double p = 8.75487161634745480e-06;
  p = owm_fma_f64(p, x, -1.46824040514769564e-05);
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.42113337188681320e-05, x, -2.56705786437458710e-05));
  p = owm_fma_f64(p, x * x, owm_fma_f64(5.13833296652928525e-05, x, -8.95101498872519989e-05));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.54650819736671709e-04, x, -2.70869749489977105e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(4.74706254076605544e-04, x, -8.31524522258784656e-04));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.45737236000331423e-03, x, -2.55668440240403418e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(4.49181384273680297e-03, x, -7.91046887311524366e-03));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.39857861791236656e-02, x, -2.48900484865900683e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(4.47996544528722618e-02, x, -8.22855863558054762e-02));
  p = owm_fma_f64(p, x * x, owm_fma_f64(1.57120113352041874e-01, x, -3.26254627868105607e-01));
  p = owm_fma_f64(p, x, 8.58183217126299525e-01);
  return p;
}

/* lgamma(1/r) = (1/r - 1/2) (log(1/r) - 1) + log(2 pi / e) / 2 + r P(r^2); P on [0, 0.01562], error 2^-32.3. */
OWM_INLINE float owm_stirling_fit_f32(float x) {
  float p = -2.762472117e-03f;
  p = owm_fma_f32(p, x, 8.333327385e-02f);
  return p;
}

/* lgamma(1/r) = (1/r - 1/2) (log(1/r) - 1) + log(2 pi / e) / 2 + r P(r^2); P on [0, 0.01562], error 2^-55.3. */
OWM_INLINE double owm_stirling_fit_f64(double x) {
  double p = 7.66348191560673386e-04;
  p = owm_fma_f64(p, x, -5.94095697004821044e-04);
  p = owm_fma_f64(p, x * x, owm_fma_f64(7.93643111165536212e-04, x, -2.77777775657798466e-03));
  p = owm_fma_f64(p, x, 8.33333333333169252e-02);
  return p;
}

/* digamma(1/r) = log(1/r) - r / 2 - r^2 P(r^2); P on [0, 0.01562], error 2^-31.7. */
OWM_INLINE float owm_digamma_far_fit_f32(float x) {
  float p = -8.248596996e-03f;
  p = owm_fma_f32(p, x, 8.333292654e-02f);
  return p;
}

/* digamma(1/r) = log(1/r) - r / 2 - r^2 P(r^2); P on [0, 0.01562], error 2^-59.9. */
OWM_INLINE double owm_digamma_far_fit_f64(double x) {
  double p = -1.72706555690924600e-02;
  p = owm_fma_f64(p, x, 7.49952970206036341e-03);
  p = owm_fma_f64(p, x * x, owm_fma_f64(-4.16589790289690221e-03, x, 3.96825000626514594e-03));
  p = owm_fma_f64(p, x, -8.33333332389921480e-03);
  p = owm_fma_f64(p, x, 8.33333333333258347e-02);
  return p;
}

#endif
