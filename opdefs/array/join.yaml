- op: ConcatV2
  class: Concat
  summary: Join tensors along an axis.
  attrs: {T: any, Tidx: index}
  inputs:
    values: {type: list(T), doc: Tensors whose shapes differ only along `axis`.}
    axis: {type: Tidx, doc: "A scalar: the axis to join along. A negative one counts from the end."}
  outputs:
    output:
      type: T
      doc: The tensors, side by side.
      shape: opwright.opdefs.array.arrays:concat_shape
      value: opwright.opdefs.array.sizes:concat
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_move_parts(ow_call, OW_INTO_WHOLE, output_tensor, *axis, values, values_count));
  gradient:
    values: SplitLike(grad_output, values, axis)
  examples:
    - inputs: {values: [[[1], [4]], [[2, 3], [5, 6]]], axis: 1}
      outputs: {output: [[1, 2, 3], [4, 5, 6]]}

- op: Split
  summary: Cut a tensor into equal parts along an axis.
  attrs:
    T: any
    num_split: {type: int, minimum: 1, doc: The number of parts.}
  inputs:
    split_dim:
      type: int32
      doc: >-
        A scalar: the axis to cut along. A negative one counts from the end.
    value: {type: T, doc: The tensor to cut.}
  outputs:
    output:
      type: list(T)
      length: num_split
      doc: The parts, in order.
      shape: opwright.opdefs.array.arrays:split_shapes
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      TRY(ow_move_parts(ow_call, OW_OUT_OF_WHOLE, value_tensor, *split_dim, output, output_count));
  gradient:
    value: ConcatV2(grad_output, split_dim)
  examples:
    - inputs: {split_dim: 0, value: [1, 2, 3, 4]}
      options: {num_split: 2}
      outputs: {output: [[1, 2], [3, 4]]}

- op: SplitV
  summary: Cut a tensor into parts of given sizes along an axis.
  attrs:
    T: any
    Tlen: index
    num_split: {type: int, minimum: 1, doc: The number of parts.}
  inputs:
    value: {type: T, doc: The tensor to cut.}
    size_splits:
      type: Tlen[num_split]
      doc: The size of each part. One may be -1, for whatever is left.
    split_dim:
      type: int32
      doc: >-
        A scalar: the axis to cut along. A negative one counts from the end.
  outputs:
    output:
      type: list(T)
      length: num_split
      doc: The parts, in order.
      shape: opwright.opdefs.array.arrays:split_v_shapes
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      TRY(ow_move_parts(ow_call, OW_OUT_OF_WHOLE, value_tensor, *split_dim, output, output_count));
  gradient:
    value: ConcatV2(grad_output, split_dim)
  examples:
    - inputs: {value: [1, 2, 3, 4], size_splits: [1, -1], split_dim: 0}
      options: {num_split: 2}
      outputs: {output: [[1], [2, 3, 4]]}

- op: SplitLike
  summary: Cut a tensor into parts with the shapes of other tensors.
  description: >-
    This is the gradient of `ConcatV2`.
  attrs: {T: any, Tidx: index}
  inputs:
    input: {type: T, doc: A tensor with the shape that joining `like` would give.}
    like: {type: list(T), doc: Tensors with the shapes of the parts. Their elements are not read.}
    axis: {type: Tidx, doc: "A scalar: the axis to cut along. A negative one counts from the end."}
  outputs:
    output:
      type: list(T)
      doc: The parts, in order.
      shape: opwright.opdefs.array.arrays:split_like_shapes
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_move_parts(ow_call, OW_OUT_OF_WHOLE, input_tensor, *axis, output, output_count));
  gradient:
    input: ConcatV2(grad_output, axis)
    like: none
  examples:
    - inputs: {input: [1, 2, 3], like: [[0], [0, 0]], axis: 0}
      outputs: {output: [[1], [2, 3]]}

- op: Pack
  class: Stack
  summary: Join tensors along a new axis.
  attrs: {T: any}
  inputs:
    values: {type: list(T), doc: Tensors of one shape.}
  options:
    axis:
      type: int
      default: 0
      doc: Where the new axis is in the result. A negative one counts from the end.
  outputs:
    output:
      type: T
      doc: The tensors, stacked.
      shape: opwright.opdefs.array.arrays:stack_shape
      value: opwright.opdefs.array.sizes:stack
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_move_parts(ow_call, OW_INTO_WHOLE, output_tensor, axis, values, values_count));
  gradient:
    values: Unpack(grad_output, N, axis=axis)
  examples:
    - inputs: {values: [[1, 4], [2, 5], [3, 6]]}
      options: {axis: 1}
      outputs: {output: [[1, 2, 3], [4, 5, 6]]}

- op: Unpack
  class: Unstack
  summary: Take a tensor apart along an axis.
  attrs:
    T: any
    num: {type: int, doc: The size of that axis.}
  inputs:
    value: {type: T, doc: The tensor to take apart.}
  options:
    axis: {type: int, default: 0, doc: The axis to remove. A negative one counts from the end.}
  outputs:
    output:
      type: list(T)
      length: num
      doc: One tensor for each position along the axis, which they lack.
      shape: opwright.opdefs.array.arrays:unstack_shapes
      value: opwright.opdefs.array.sizes:unstack
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_move_parts(ow_call, OW_OUT_OF_WHOLE, value_tensor, axis, output, output_count));
  gradient:
    value: Pack(grad_output, axis=axis)
  examples:
    - inputs: {value: [[1, 2, 3], [4, 5, 6]]}
      options: {num: 3, axis: 1}
      outputs: {output: [[1, 4], [2, 5], [3, 6]]}
