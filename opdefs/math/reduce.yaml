- op: Sum
  summary: Add up the elements along some axes.
  description: >-
    The rounding error does not grow with the number of elements. Integers wrap around. An empty
    list of axes reduces nothing, and a sum of no elements is 0.
  attrs: {T: number, Tidx: index}
  inputs:
    input: {type: T, doc: The tensor to reduce.}
    reduction_indices:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  options:
    keep_dims: {type: bool, default: false, doc: "Whether the reduced axes stay, with size 1."}
  outputs:
    output: {type: T, doc: The sums., shape: "opwright.opdefs.math.reduce:reduced_shape"}
  facts: {apart: [...], sums: [...], linear: input}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      TRY(ow_reduce_listed(ow_call, OW_SUM, input_tensor, reduction_indices_tensor,
                           output_tensor));
  gradient:
    input: SpreadLike(grad_output, input, reduction_indices, keep_dims=keep_dims)
  examples:
    - inputs: {input: [[1, 2, 3], [4, 5, 6]], reduction_indices: 0}
      outputs: {output: [5, 7, 9]}
    - inputs: {input: [[1, 2, 3], [4, 5, 6]], reduction_indices: [0, -1]}
      options: {keep_dims: true}
      outputs: {output: [[21]]}

- op: Mean
  group: math
  summary: Average the elements along some axes.
  description: >-
    Integers are summed in 64 bits, and their mean is rounded towards zero. A mean of no elements
    is NaN, or 0 for integers.
  attrs: {T: number, Tidx: index}
  inputs:
    input: {type: T, doc: The tensor to reduce.}
    reduction_indices:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  options:
    keep_dims: {type: bool, default: false, doc: "Whether the reduced axes stay, with size 1."}
  outputs:
    output: {type: T, doc: The means., shape: "opwright.opdefs.math.reduce:reduced_shape"}
  facts: {apart: [...], averages: [...], linear: input}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      TRY(ow_reduce_listed(ow_call, OW_MEAN, input_tensor, reduction_indices_tensor,
                           output_tensor));
  gradient:
    input: SpreadLike(grad_output, input, reduction_indices, keep_dims=keep_dims, divide=True)
  examples:
    - inputs: {input: [[1, 2, 3], [4, 5, 6]], reduction_indices: 1}
      outputs: {output: [2, 5]}

- op: Prod
  summary: Multiply the elements along some axes.
  description: >-
    Floats are multiplied in float64, and integers wrap around. A product of no elements is 1.
  attrs: {T: number, Tidx: index}
  inputs:
    input: {type: T, doc: The tensor to reduce.}
    reduction_indices:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  options:
    keep_dims: {type: bool, default: false, doc: "Whether the reduced axes stay, with size 1."}
  outputs:
    output:
      type: T
      doc: The products.
      shape: opwright.opdefs.math.reduce:reduced_shape
      value: opwright.opdefs.array.sizes:product
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      TRY(ow_reduce_listed(ow_call, OW_PROD, input_tensor, reduction_indices_tensor,
                           output_tensor));
  gradient:
    input: >-
      ProdOfOthers(input, reduction_indices)
      * SpreadLike(grad_output, input, reduction_indices, keep_dims=keep_dims)
  examples:
    - inputs: {input: [[1, 2, 3], [4, 0, 6]], reduction_indices: 1}
      outputs: {output: [6, 0]}

- op: Max
  summary: Find the greatest element along some axes.
  description: >-
    NaN propagates. With no elements, the result is the lowest value of the dtype, which is -inf
    for floats. Ties share the gradient equally.
  attrs: {T: number, Tidx: index}
  inputs:
    input: {type: T, doc: The tensor to reduce.}
    reduction_indices:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  options:
    keep_dims: {type: bool, default: false, doc: "Whether the reduced axes stay, with size 1."}
  outputs:
    output: {type: T, doc: The maxima., shape: "opwright.opdefs.math.reduce:reduced_shape"}
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      TRY(ow_reduce_listed(ow_call, OW_MAX, input_tensor, reduction_indices_tensor,
                           output_tensor));
  gradient:
    input: opwright.opdefs.math.gradients:extreme
  examples:
    - inputs: {input: [[1, 7, 3], [4, 5, 6]], reduction_indices: 1}
      outputs: {output: [7, 6]}

- op: Min
  summary: Find the least element along some axes.
  description: >-
    NaN propagates. With no elements, the result is the highest value of the dtype, which is inf
    for floats. Ties share the gradient equally.
  attrs: {T: number, Tidx: index}
  inputs:
    input: {type: T, doc: The tensor to reduce.}
    reduction_indices:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  options:
    keep_dims: {type: bool, default: false, doc: "Whether the reduced axes stay, with size 1."}
  outputs:
    output: {type: T, doc: The minima., shape: "opwright.opdefs.math.reduce:reduced_shape"}
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      TRY(ow_reduce_listed(ow_call, OW_MIN, input_tensor, reduction_indices_tensor,
                           output_tensor));
  gradient:
    input: opwright.opdefs.math.gradients:extreme
  examples:
    - inputs: {input: [[1, 7, 3], [4, 5, 6]], reduction_indices: 0}
      outputs: {output: [1, 5, 3]}

- op: ArgMax
  group: math
  summary: Find the position of the greatest element along some axes.
  description: >-
    The first of a tie wins, and the first NaN wins over any number. Several axes count as one,
    flattened in row-major order. It is an error if they have no elements.
  attrs: {T: any, Tidx: index}
  inputs:
    input: {type: T, doc: The tensor to search.}
    dimension:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  options:
    output_type:
      type: type
      default: int64
      choices: [int32, int64]
      doc: The dtype of the positions.
  outputs:
    output:
      type: output_type
      doc: The positions.
      shape: opwright.opdefs.math.reduce:located_shape
  facts: {apart: [...]}
  c:
    helpers: '#include "math/ow_locate.h"'
    main: TRY(ow_locate(ow_call, OW_MAX, input_tensor, dimension_tensor, output_tensor));
  examples:
    - inputs: {input: [[1, 7, 3], [4, 5, 6]], dimension: 1}
      outputs: {output: [1, 2]}

- op: ArgMin
  group: math
  summary: Find the position of the least element along some axes.
  description: >-
    The first of a tie wins, and the first NaN wins over any number. Several axes count as one,
    flattened in row-major order. It is an error if they have no elements.
  attrs: {T: any, Tidx: index}
  inputs:
    input: {type: T, doc: The tensor to search.}
    dimension:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  options:
    output_type:
      type: type
      default: int64
      choices: [int32, int64]
      doc: The dtype of the positions.
  outputs:
    output:
      type: output_type
      doc: The positions.
      shape: opwright.opdefs.math.reduce:located_shape
  facts: {apart: [...]}
  c:
    helpers: '#include "math/ow_locate.h"'
    main: TRY(ow_locate(ow_call, OW_MIN, input_tensor, dimension_tensor, output_tensor));
  examples:
    - inputs: {input: [[1, 7, 3], [4, 5, 6]], dimension: 1}
      outputs: {output: [0, 0]}

- op: SumLike
  summary: Sum away the axes along which another tensor would be broadcast.
  description: >-
    This is the gradient of broadcasting.
  attrs: {T: number}
  inputs:
    input: {type: T, doc: The tensor to reduce.}
    like:
      type: T
      doc: A tensor that broadcasts to the shape of `input`. Its elements are not read.
  outputs:
    output:
      type: T
      doc: The sums, in the shape of `like`.
      shape: opwright.opdefs.math.reduce:sum_like_shape
  facts: {apart: [...], copies: input}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      REDUCE(OW_SUM, input_tensor, ow_broadcast_axes(like_rank, like_shape, input_tensor),
             output_tensor);
  gradient:
    input: BroadcastLike(grad_output, input)
    like: none
  examples:
    - inputs: {input: [[1, 2, 3], [4, 5, 6]], like: [0, 0, 0]}
      outputs: {output: [5, 7, 9]}

- op: SpreadLike
  summary: Repeat a reduced tensor along the axes that were reduced.
  description: >-
    This is the gradient of `Sum`, and with `divide` that of `Mean`.
  attrs: {T: float, Tidx: index}
  inputs:
    input: {type: T, doc: A tensor with the shape that reducing `like` would give.}
    like: {type: T, doc: A tensor with the shape of the result. Its elements are not read.}
    reduction_indices:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  options:
    keep_dims:
      type: bool
      default: false
      doc: Whether `input` still has the reduced axes, with size 1.
    divide:
      type: bool
      default: false
      doc: Whether to divide each value by the number of its repeats.
  outputs:
    output:
      type: T
      doc: The repeated values.
      shape: opwright.opdefs.math.reduce:spread_like_shape
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      uint64_t axes;
      TRY(ow_read_axes(ow_call, reduction_indices_tensor, output_rank, &axes));
      ow_tensor source = *input_tensor;
      if (divide && output_size > 0) {
        const T_compute repeats = (T_compute)(output_size / input_size);
        SCRATCH(T, shares, input_size);
        for (int64_t i = 0; i < input_size; i++) shares[i] = T_store(T_load(input[i]) / repeats);
        source.data = shares;
      }
      TRY(ow_repeat(ow_call, &source, axes, output_tensor));
  gradient:
    input: >-
      Mean(grad_output, reduction_indices, keep_dims=keep_dims) if divide
      else Sum(grad_output, reduction_indices, keep_dims=keep_dims)
    like: none
  examples:
    - inputs: {input: [3, 6], like: [[0, 0, 0], [0, 0, 0]], reduction_indices: 1}
      outputs: {output: [[3, 3, 3], [6, 6, 6]]}
    - inputs: {input: [3, 6], like: [[0, 0, 0], [0, 0, 0]], reduction_indices: 1}
      options: {divide: true}
      outputs: {output: [[1, 1, 1], [2, 2, 2]]}

- op: ProdOfOthers
  summary: Multiply, for each element, all the others along some axes.
  description: >-
    This is the derivative of `Prod`. Nothing is divided, so it is right where factors are zero.
  attrs: {T: float, Tidx: index}
  inputs:
    input: {type: T, doc: The factors.}
    reduction_indices:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  outputs:
    output:
      type: T
      doc: The products, in the shape of `input`.
      shape: opwright.opdefs.math.reduce:prod_of_others_shape
  c:
    helpers: &groups |
      #include "array/ow_array.h"

      /* Says which product each element belongs to, and returns how many there are. */
      OW_ROUTINE int64_t number_groups(const ow_tensor *input, uint64_t axes, int64_t *group) {
        int64_t groups = 1, done = 1;
        group[0] = 0;
        for (int64_t axis = input->rank - 1; axis >= 0; done *= input->shape[axis--]) {
          const int64_t step = axes >> axis & 1 ? 0 : groups;
          for (int64_t i = done; i < done * input->shape[axis]; i++)
            group[i] = group[i - done] + step;
          groups += step * (input->shape[axis] - 1);
        }
        return groups;
      }
    main: |
      if (input_size == 0) return OW_BODY_OK;
      uint64_t axes;
      TRY(ow_read_axes(ow_call, reduction_indices_tensor, input_rank, &axes));
      SCRATCH(int64_t, group, input_size);
      SCRATCH(double, before, input_size);
      const int64_t groups = number_groups(input_tensor, axes, group);
      SCRATCH(double, running, groups);
      for (int64_t g = 0; g < groups; g++) running[g] = 1;
      for (int64_t i = 0; i < input_size; i++) {
        before[i] = running[group[i]];
        running[group[i]] *= T_load(input[i]);
      }
      for (int64_t g = 0; g < groups; g++) running[g] = 1;
      for (int64_t i = input_size - 1; i >= 0; i--) {
        output[i] = T_store((T_compute)(before[i] * running[group[i]]));
        running[group[i]] *= T_load(input[i]);
      }
  gradient:
    input: ProdOfOthersGrad(input, [grad_output], reduction_indices)
  examples:
    - inputs: {input: [[1, 2, 3], [4, 0, 6]], reduction_indices: 1}
      outputs: {output: [[6, 3, 2], [0, 24, 0]]}

- op: ProdOfOthersGrad
  summary: Differentiate `ProdOfOthers` once along each of some directions.
  description: >-
    These are the higher derivatives of `Prod`. Nothing is divided, so they are right where factors
    are zero. Time and memory double with each direction, of which there may be 16.
  attrs: {T: float, Tidx: index}
  inputs:
    input: {type: "T[...]", doc: The factors.}
    directions: {type: "list(T[...])", doc: Tensors with the shape of `input`.}
    reduction_indices:
      type: Tidx
      doc: An axis, or a vector of distinct axes. Negative ones count from the end.
  outputs:
    output:
      type: T
      doc: The derivatives, in the shape of `input`.
      shape: opwright.opdefs.math.reduce:prod_of_others_shape
  requires: [N <= 16]
  c:
    helpers: *groups
    main: |
      if (input_size == 0) return OW_BODY_OK;
      uint64_t axes;
      TRY(ow_read_axes(ow_call, reduction_indices_tensor, input_rank, &axes));
      SCRATCH(int64_t, group, input_size);
      const int64_t groups = number_groups(input_tensor, axes, group);
      /* A product is held as its derivatives along each subset of the directions. */
      const int64_t sets = (int64_t)1 << directions_count;
      SCRATCH(double, before, input_size * sets);
      SCRATCH(double, running, groups * sets);
      for (int64_t step = 0; step < 2 * input_size; step++) { /* forwards, and then back */
        const int64_t i = ow_min_i64(step, 2 * input_size - 1 - step);
        for (int64_t k = 0; step % input_size == 0 && k < groups * sets; k++)
          running[k] = k % sets == 0;
        double *product = running + group[i] * sets, *earlier = before + i * sets, total = 0;
        if (step < input_size) memcpy(earlier, product, (size_t)sets * sizeof *product);
        for (int64_t set = sets - 1; set >= 0; set--) {
          total += product[set] * earlier[sets - 1 - set];
          product[set] *= T_load(input[i]);
          for (int64_t k = 0; k < directions_count; k++)
            if (set >> k & 1)
              product[set] += product[set ^ 1 << k] * T_load(((const T *)directions[k].data)[i]);
        }
        output[i] = T_store((T_compute)total);
      }
  gradient:
    input: opwright.opdefs.math.gradients:prod_of_others_grad_of_input
    directions: opwright.opdefs.math.gradients:prod_of_others_grad_of_directions
  examples:
    - inputs: {input: [0, 0, 5], directions: [[1, 2, 3]], reduction_indices: 0}
      outputs: {output: [10, 5, 0]}
