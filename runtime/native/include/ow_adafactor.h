/* The Adafactor step, which needs sums over whole tensors and so cannot be a `kernel`. */
#ifndef OW_ADAFACTOR_H
#define OW_ADAFACTOR_H

#include "ow_ids.h"

#define OW_ADAFACTOR_RUN 256 /* elements that are widened to float64 at a time */

typedef struct {
  const ow_tensor *var, *grad;
  const ow_tensor *vr; /* NULL if not factored: then all is one row, and `vc` has every element */
  const ow_tensor *vc;
  const ow_tensor *m; /* NULL without momentum */
  double lr, decay_rate, clipping_threshold, epsilon1, epsilon2, beta1;
  bool is_relative;
} ow_adafactor_step;

typedef double ow_run[OW_ADAFACTOR_RUN];

OW_ROUTINE void ow_load_run(double *run, const ow_tensor *tensor, int64_t first, int64_t count) {
#define OW_LOAD_AS(code, type, widen) \
  if (tensor->dtype == code)          \
    for (int64_t i = 0; i < count; i++) run[i] = widen(((const type *)tensor->data)[first + i])
  OW_LOAD_AS(OW_FLOAT16, ow_float16, ow_float16_to_float);
  OW_LOAD_AS(OW_BFLOAT16, ow_bfloat16, ow_bfloat16_to_float);
  OW_LOAD_AS(OW_FLOAT32, float, (double));
  OW_LOAD_AS(OW_FLOAT64, double, (double));
#undef OW_LOAD_AS
}

OW_ROUTINE void ow_store_run(const double *run, const ow_tensor *tensor, int64_t first,
                             int64_t count) {
#define OW_STORE_AS(code, type, narrow) \
  if (tensor->dtype == code)            \
    for (int64_t i = 0; i < count; i++) ((type *)tensor->data)[first + i] = narrow(run[i])
  OW_STORE_AS(OW_FLOAT16, ow_float16, ow_float_to_float16);
  OW_STORE_AS(OW_BFLOAT16, ow_bfloat16, ow_float_to_bfloat16);
  OW_STORE_AS(OW_FLOAT32, float, (float));
  OW_STORE_AS(OW_FLOAT64, double, (double));
#undef OW_STORE_AS
}

OW_INLINE int64_t ow_run_length(int64_t left) {
  return left < OW_ADAFACTOR_RUN ? left : OW_ADAFACTOR_RUN;
}

OW_ROUTINE double ow_sum_squares(const double *run, int64_t count) {
  double lanes[8] = {0}, sum = 0;
  int64_t i = 0;
  for (; i + 8 <= count; i += 8)
    for (int k = 0; k < 8; k++) lanes[k] += run[i + k] * run[i + k];
  for (; i < count; i++) sum += run[i] * run[i];
  for (int k = 0; k < 8; k++) sum += lanes[k];
  return sum;
}

/* Moves `count` averages towards `latest`, and leaves their new values there too. */
OW_ROUTINE void ow_mix_into(const ow_tensor *averages, int64_t first, int64_t count, double *latest,
                            double decay) {
  for (int64_t done = 0, n; (n = ow_run_length(count - done)) > 0; done += n, latest += n) {
    ow_run old;
    ow_load_run(old, averages, first + done, n);
    for (int64_t i = 0; i < n; i++) latest[i] = decay * old[i] + (1 - decay) * latest[i];
    ow_store_run(latest, averages, first + done, n);
  }
}

/* Whether `slot` is absent, or shaped as `var` without the axis `lacking`: -1 for none. */
OW_ROUTINE bool ow_fits_var(const ow_tensor *slot, const ow_tensor *var, int64_t lacking) {
  if (!slot) return true;
  if (slot->rank != var->rank - (lacking >= 0)) return false;
  for (int64_t axis = 0; axis < slot->rank; axis++)
    if (slot->shape[axis] != var->shape[axis + (lacking >= 0 && axis >= lacking)]) return false;
  return true;
}

OW_ROUTINE void ow_update_unfactored(ow_adafactor_step s) {
  for (int64_t at = 0, n; (n = ow_run_length(s.var->size - at)) > 0; at += n) {
    ow_run g;
    ow_load_run(g, s.grad, at, n);
    for (int64_t i = 0; i < n; i++) g[i] = g[i] * g[i] + s.epsilon1;
    ow_mix_into(s.vc, at, n, g, s.decay_rate);
  }
}

/* Updates one matrix's moments. Element (i, j) is then to be scaled by rows[i] * columns[j]. */
OW_ROUTINE void ow_update_factored(ow_adafactor_step s, int64_t matrix, int64_t height,
                                   int64_t width, double *rows, double *columns) {
  for (int64_t j = 0; j < width; j++) columns[j] = 0;
  for (int64_t i = 0; i < height; i++) {
    double sum = 0;
    for (int64_t j = 0, n; (n = ow_run_length(width - j)) > 0; j += n) {
      ow_run g;
      ow_load_run(g, s.grad, (matrix * height + i) * width + j, n);
      sum += ow_sum_squares(g, n);
      for (int64_t k = 0; k < n; k++) columns[j + k] += g[k] * g[k];
    }
    rows[i] = sum / width + s.epsilon1;
  }
  for (int64_t j = 0; j < width; j++) columns[j] = columns[j] / height + s.epsilon1;
  ow_mix_into(s.vr, matrix * height, height, rows, s.decay_rate);
  ow_mix_into(s.vc, matrix * width, width, columns, s.decay_rate);
  double total = 0;
  for (int64_t i = 0; i < height; i++) total += rows[i];
  for (int64_t i = 0; i < height; i++) rows[i] = __builtin_sqrt(total / height / rows[i]);
  for (int64_t j = 0; j < width; j++) columns[j] = 1 / __builtin_sqrt(columns[j]);
}

/* A run of the gradient over its root mean square. `columns` is NULL if not factored. */
OW_ROUTINE void ow_load_normalised(double *run, ow_adafactor_step s, int64_t first, int64_t count,
                                   double row, const double *columns) {
  ow_load_run(run, s.grad, first, count);
  if (columns) {
    for (int64_t i = 0; i < count; i++) run[i] *= row * columns[i];
    return;
  }
  ow_run v;
  ow_load_run(v, s.vc, first, count);
  for (int64_t i = 0; i < count; i++) run[i] /= __builtin_sqrt(v[i]);
}

OW_ROUTINE int ow_adafactor(ow_frame *ow_call, ow_adafactor_step s) {
  const int64_t rank = s.var->rank, size = s.var->size;
  if (s.vr && rank < 2) FAIL("var needs two axes to be factored, but has %d", (int)rank);
  if (!ow_fits_var(s.grad, s.var, -1)) FAIL("grad must have the shape of var");
  if (!ow_fits_var(s.m, s.var, -1)) FAIL("m must have the shape of var");
  if (!s.vr && !ow_fits_var(s.vc, s.var, -1)) FAIL("v must have the shape of var");
  if (s.vr && !(ow_fits_var(s.vr, s.var, rank - 1) && ow_fits_var(s.vc, s.var, rank - 2)))
    FAIL("vr and vc must have the shape of var, without its last and its last but one axis");
  if (size == 0) return OW_BODY_OK;

  const int64_t width = s.vr ? s.var->shape[rank - 1] : size;
  const int64_t height = s.vr ? s.var->shape[rank - 2] : 1;
  SCRATCH(double, rows, size / width);
  SCRATCH(double, columns, s.vr ? s.vc->size : 0);
  rows[0] = 1;
  if (!s.vr) ow_update_unfactored(s);
  for (int64_t k = 0; s.vr && k < size / width / height; k++)
    ow_update_factored(s, k, height, width, rows + k * height, columns + k * width);

  ow_run step, weights;
  double step_squares = 0, weight_squares = 0;
  for (int64_t row = 0; row < size / width; row++)
    for (int64_t j = 0, n; (n = ow_run_length(width - j)) > 0; j += n) {
      const double *factors = s.vr ? columns + row / height * width + j : NULL;
      ow_load_normalised(step, s, row * width + j, n, rows[row], factors);
      ow_load_run(weights, s.var, row * width + j, n);
      step_squares += ow_sum_squares(step, n);
      weight_squares += ow_sum_squares(weights, n);
    }
  const double excess = __builtin_sqrt(step_squares / size) / s.clipping_threshold;
  const double scale = __builtin_sqrt(weight_squares / size);
  double rate = excess <= 1 ? s.lr : s.lr / excess;
  if (s.is_relative) rate *= scale < s.epsilon2 ? s.epsilon2 : scale;

  for (int64_t row = 0; row < size / width; row++)
    for (int64_t j = 0, n; (n = ow_run_length(width - j)) > 0; j += n) {
      const double *factors = s.vr ? columns + row / height * width + j : NULL;
      ow_load_normalised(step, s, row * width + j, n, rows[row], factors);
      ow_load_run(weights, s.var, row * width + j, n);
      for (int64_t i = 0; i < n; i++) step[i] *= rate;
      if (s.m) ow_mix_into(s.m, row * width + j, n, step, s.beta1);
      for (int64_t i = 0; i < n; i++) weights[i] -= step[i];
      ow_store_run(weights, s.var, row * width + j, n);
    }
  return OW_BODY_OK;
}

#endif
