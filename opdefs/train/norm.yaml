- op: SquaredNorm
  group: train
  summary: Add up the squares of all the elements, in float64.
  attrs: {T: float}
  inputs:
    x: {type: T, doc: The tensor to measure.}
  outputs:
    squared_norm: {type: "float64[]", doc: The square of its Euclidean norm.}
  c:
    helpers: |
      enum { NORM_BLOCK = 4096, NORM_LANES = 16 };
    main: |
      const int64_t blocks = (x_size + NORM_BLOCK - 1) / NORM_BLOCK;
      SCRATCH(double, sums, blocks);
      PARALLEL(blocks, NORM_BLOCK, sums);
      *squared_norm = 0;
      for (int64_t block = 0; block < blocks; block++) *squared_norm += sums[block];
    parallel: |
      for (int64_t block = BEGIN; block < END; block++) {
        int64_t i = block * NORM_BLOCK;
        const int64_t stop = x_size - i < NORM_BLOCK ? x_size : i + NORM_BLOCK;
        double lanes[NORM_LANES] = {0}, sum = 0;
        for (; i + NORM_LANES <= stop; i += NORM_LANES)
          for (int k = 0; k < NORM_LANES; k++)
            lanes[k] += (double)T_load(x[i + k]) * T_load(x[i + k]);
        for (; i < stop; i++) sum += (double)T_load(x[i]) * T_load(x[i]);
        for (int k = 0; k < NORM_LANES; k++) sum += lanes[k];
        ((double *)SHARED)[block] = sum;
      }
  gradient: {x: "x * cast(2 * grad_squared_norm, T)"}
  examples:
    - inputs: {x: [[1.0, -2.0], [2.0, 4.0]]}
      outputs: {squared_norm: 25.0}

- op: LimitNorm
  group: train
  summary: Shrink a tensor by the factor that brings a given norm down to a limit.
  attrs: {T: float}
  inputs:
    x: {type: T, doc: The tensor to shrink.}
    norm: {type: "float64[]", doc: "The norm of `x`, or of several tensors that include it."}
    max_norm: {type: "float64[]", doc: The largest norm that is left alone.}
  outputs:
    y: {type: T, doc: The shrunk tensor. It is all NaN if `norm` is.}
  requires: [max_norm >= 0]
  kernel: y = x * cast(1 if norm <= max_norm else max_norm / norm, T_compute)
  examples:
    - inputs: {x: [3.0, -4.0], norm: 5.0, max_norm: 2.5}
      outputs: {y: [1.5, -2.0]}
