- op: Shape
  summary: Give the size of each axis.
  attrs: {T: any}
  inputs:
    input: {type: T, doc: Any tensor. Its elements are not read.}
  options:
    out_type: {type: type, default: int32, choices: [int32, int64], doc: The dtype of the result.}
  outputs:
    output:
      type: out_type
      doc: A vector with one size per axis.
      shape: opwright.opdefs.array.arrays:shape_shape
      value: opwright.opdefs.array.sizes:shape
  c: |
    for (int64_t axis = 0; axis < input_rank; axis++) {
      output[axis] = (out_type)input_shape[axis];
      if (output[axis] != input_shape[axis])
        FAIL("input has an axis of size %" PRId64 ", which needs out_type int64",
             input_shape[axis]);
    }
  examples:
    - inputs: {input: [[1, 2, 3], [4, 5, 6]]}
      outputs: {output: [2, 3]}

- op: Size
  summary: Count the elements.
  attrs: {T: any}
  inputs:
    input: {type: T, doc: Any tensor. Its elements are not read.}
  options:
    out_type: {type: type, default: int32, choices: [int32, int64], doc: The dtype of the result.}
  outputs:
    output:
      type: "out_type[]"
      doc: The number of elements.
      value: opwright.opdefs.array.sizes:size
  c: |
    *output = (out_type)input_size;
    if (*output != input_size)
      FAIL("input has %" PRId64 " elements, which needs out_type int64", input_size);
  examples:
    - inputs: {input: [[1, 2, 3], [4, 5, 6]]}
      outputs: {output: 6}

- op: Reshape
  summary: Give the same elements another shape.
  attrs: {T: any, Tshape: index}
  inputs:
    tensor: {type: T, doc: "The elements, taken in row-major order."}
    shape: {type: Tshape, doc: "The new sizes. One may be -1, for whatever is left."}
  outputs:
    output:
      type: T
      doc: The reshaped tensor.
      shape: opwright.opdefs.array.arrays:reshape_shape
      value: opwright.opdefs.array.sizes:same
  facts: {linear: tensor, copies: tensor}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_reshape(ow_call, tensor_tensor, output_tensor));
  gradient:
    tensor: ReshapeLike(grad_output, tensor)
  examples:
    - inputs: {tensor: [[1, 2, 3], [4, 5, 6]], shape: [-1, 2]}
      outputs: {output: [[1, 2], [3, 4], [5, 6]]}

- op: ReshapeLike
  summary: Give the same elements the shape of another tensor.
  description: >-
    This is the gradient of `Reshape`, `ExpandDims` and `Squeeze`.
  attrs: {T: any}
  inputs:
    input: {type: T, doc: "The elements, taken in row-major order."}
    like: {type: T, doc: A tensor with the shape of the result. Its elements are not read.}
  outputs:
    output:
      type: T
      doc: The reshaped tensor.
      shape: opwright.opdefs.array.arrays:reshape_like_shape
  facts: {linear: input, copies: input}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_reshape(ow_call, input_tensor, output_tensor));
  gradient:
    input: ReshapeLike(grad_output, input)
    like: none
  examples:
    - inputs: {input: [1, 2, 3, 4, 5, 6], like: [[0, 0, 0], [0, 0, 0]]}
      outputs: {output: [[1, 2, 3], [4, 5, 6]]}

- op: ExpandDims
  summary: Insert an axis of size 1.
  attrs: {T: any, Tdim: index}
  inputs:
    input: {type: T, doc: Any tensor.}
    dim:
      type: Tdim
      doc: >-
        A scalar: where the new axis is in the result. A negative one counts from the end.
  outputs:
    output:
      type: T
      doc: The same elements, with one more axis.
      shape: opwright.opdefs.array.arrays:expand_dims_shape
      value: opwright.opdefs.array.sizes:same
  facts: {apart: [...], linear: input, copies: input}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_reshape(ow_call, input_tensor, output_tensor));
  gradient:
    input: ReshapeLike(grad_output, input)
  examples:
    - inputs: {input: [1, 2], dim: -1}
      outputs: {output: [[1], [2]]}

- op: Squeeze
  summary: Remove axes of size 1.
  attrs: {T: any}
  inputs:
    input: {type: T, doc: Any tensor.}
  options:
    squeeze_dims:
      type: list(int)
      default: []
      doc: The axes to remove. If it is empty, all of size 1 are.
  outputs:
    output:
      type: T
      doc: The same elements, with fewer axes.
      shape: opwright.opdefs.array.arrays:squeeze_shape
      value: opwright.opdefs.array.sizes:same
  facts: {apart: [...], linear: input, copies: input}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_reshape(ow_call, input_tensor, output_tensor));
  gradient:
    input: ReshapeLike(grad_output, input)
  examples:
    - inputs: {input: [[[1], [2]]]}
      outputs: {output: [1, 2]}
    - inputs: {input: [[[1], [2]]]}
      options: {squeeze_dims: [-1]}
      outputs: {output: [[1, 2]]}
