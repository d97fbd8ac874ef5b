- op: AddN
  group: math
  summary: Add tensors of one shape.
  description: >-
    The terms are added in order, and 16-bit floats are rounded once, at the end.
  attrs: {T: number}
  inputs:
    inputs: {type: "list(T[...])", doc: The terms.}
  outputs:
    sum: {type: "T[...]", doc: Their sum.}
  facts: {apart: [...], linear: inputs, adds: inputs}
  c:
    main: PARALLEL(sum_size, inputs_count, NULL);
    parallel: |
      enum { BLOCK = 1024 };
      T_compute totals[BLOCK];
      for (int64_t first = BEGIN; first < END; first += BLOCK) {
        const int64_t count = ow_min_i64(BLOCK, END - first);
        const T *terms = (const T *)inputs[0].data + first;
        for (int64_t i = 0; i < count; i++) totals[i] = T_load(terms[i]);
        for (int64_t k = 1; k < inputs_count; k++) {
          terms = (const T *)inputs[k].data + first;
          for (int64_t i = 0; i < count; i++) totals[i] += T_load(terms[i]);
        }
        for (int64_t i = 0; i < count; i++) sum[first + i] = T_store(totals[i]);
      }
  gradient:
    inputs: opwright.opdefs.math.gradients:add_n
  examples:
    - inputs: {inputs: [[1, 2], [3, 4], [5, 6]]}
      outputs: {sum: [9, 12]}
