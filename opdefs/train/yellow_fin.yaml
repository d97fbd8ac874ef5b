- op: CountNonzero
  group: math
  summary: Count the elements that are not zero.
  attrs: {T: float}
  inputs:
    x: {type: T, doc: The tensor to search. NaN counts.}
  outputs:
    count: {type: "int64[]", doc: The number found.}
  c: |
    int64_t found = 0;
    for (int64_t i = 0; i < x_size; i++) found += T_load(x[i]) != 0;
    *count = found;
  gradient: {x: none}
  examples:
    - inputs: {x: [[0.0, -2.0], [0.5, 0.0]]}
      outputs: {count: 2}

- op: TuneYellowFin
  group: train
  summary: Retune the learning rate and the momentum from statistics of the gradients.
  description: >
    This is Zhang and Mitliagkas's YellowFin. It estimates the range of the curvature, the variance
    of the gradient and the distance to the optimum. It then moves `lr` and `momentum` towards the
    pair that would be best for one step on a noisy quadratic like that. The first call only gathers
    statistics, and a gradient that is zero or not finite is passed over.
  attrs:
    size: {type: int, doc: The number of elements of all the gradients.}
  inputs:
    lr: {type: ref float64, doc: "The learning rate, a scalar."}
    momentum: {type: ref float64, doc: "The momentum, a scalar."}
    step: {type: ref int64, doc: "The number of gradients seen, a scalar. Starts at zero."}
    window:
      type: ref float64[width]
      doc: The logarithms of the latest squared norms, as a ring.
    averages:
      type: ref float64[6]
      doc: >
        Moving averages of the squared norm, the norm, the share of elements that are not zero, the
        least and the greatest entry of the window, and the distance. They start at zero.
    squared_norm: {type: "float64[]", doc: That of all the gradients.}
    average_squared_norm:
      type: float64[]
      doc: That of their moving averages, which start at zero and decay by `beta`.
    nonzeros: {type: "int64[]", doc: The number of their elements that are not zero.}
    beta: {type: "float64[]", doc: The share of each average that survives a step.}
  options:
    zero_debias: {type: bool, default: true, doc: Undo the averages' bias towards zero.}
    sparsity_debias:
      type: bool
      default: true
      doc: Correct the estimates for the share of elements that are zero.
  requires: [0 <= beta < 1, width > 0, size > 0]
  c:
    helpers: |
      #include "ow_math.h"

      /* Updates an average, and returns it without its bias. */
      static double yellow_fin_mix(double *average, double latest, double beta, double weight) {
        *average = beta * *average + (1 - beta) * latest;
        return *average / weight;
      }
    main: |
      if (lr_size != 1) FAIL("lr must be a scalar, but has %lld elements", (long long)lr_size);
      if (*step < 0) FAIL("step must not be negative, but is %lld", (long long)*step);
      if (!(*squared_norm > 0 && *squared_norm < __builtin_inf())) return OW_BODY_OK;
      window[*step % width] = ow_log_f64(*squared_norm);
      double low = window[0], high = window[0];
      for (int64_t i = 1; i < width && i <= *step; i++) {
        low = window[i] < low ? window[i] : low;
        high = window[i] > high ? window[i] : high;
      }
      ++*step;

      const double weight = zero_debias ? 1 - ow_pow_f64(*beta, (double)*step) : 1;
      const double square = yellow_fin_mix(&averages[0], *squared_norm, *beta, weight);
      const double norm = yellow_fin_mix(&averages[1], __builtin_sqrt(*squared_norm), *beta, weight);
      const double share = yellow_fin_mix(&averages[2], (double)*nonzeros / size, *beta, weight);
      const double density = sparsity_debias ? share : 1;
      const double h_min = density * ow_exp_f64(yellow_fin_mix(&averages[3], low, *beta, weight));
      const double h_max = density * ow_exp_f64(yellow_fin_mix(&averages[4], high, *beta, weight));
      const double distance = yellow_fin_mix(&averages[5], norm / square, *beta, weight);
      const double spread = square - *average_squared_norm / (weight * weight);
      const double variance = density * (spread > 1e-6 ? spread : 1e-6);
      if (*step == 1) return OW_BODY_OK;

      /* The root of the momentum solves p * x = (1 - x)^3, here by Vieta's substitution. */
      const double p = distance * distance / density * h_min * h_min / (2 * variance);
      const double w = ow_pow_f64(p * (1 + __builtin_sqrt(1 + 4 * p / 27)) / 2, 1.0 / 3);
      const double for_noise = 1 - w + p / (3 * w);
      const double range = __builtin_sqrt(h_max / h_min), for_range = (range - 1) / (range + 1);
      const double root = for_noise > for_range ? for_noise : for_range;
      yellow_fin_mix(momentum, root * root, *beta, 1);
      yellow_fin_mix(lr, (1 - root) * (1 - root) / h_min, *beta, 1);
  examples:
    - inputs:
        lr: 0.25
        momentum: 0.0
        step: 1
        window: [0.0, 0.0]
        averages: [0.5, 0.5, 0.5, 0.0, 0.0, 0.5]
        squared_norm: 1.0
        average_squared_norm: 0.28125
        nonzeros: 4
        beta: 0.5
      options: {size: 4}
      outputs:
        lr: 0.3577856159
        momentum: 0.0504578121
        step: 2
        window: [0.0, 0.0]
        averages: [0.75, 0.75, 0.75, 0.0, 0.0, 0.75]
