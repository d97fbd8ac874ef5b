- op: Slice
  summary: Cut a box out of a tensor.
  attrs: {T: any, Index: index}
  inputs:
    input: {type: T, doc: The tensor to cut from.}
    begin: {type: Index, doc: A vector with the box's first position along each axis.}
    size: {type: Index, doc: "The box's size along each axis, or -1 to reach the end."}
  outputs:
    output:
      type: T
      doc: The elements in the box.
      shape: opwright.opdefs.array.arrays:slice_shape
      value: opwright.opdefs.array.sizes:box
  facts: {apart: [..., size]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_move_box(ow_call, OW_OUT_OF_WHOLE, input_tensor, begin_tensor, 1, output_tensor));
  gradient:
    input: PadLike(grad_output, input, begin)
  examples:
    - inputs: {input: [[1, 2, 3], [4, 5, 6]], begin: [0, 1], size: [-1, 2]}
      outputs: {output: [[2, 3], [5, 6]]}

- op: SliceLike
  summary: Cut out a box with the shape of another tensor.
  description: >-
    This is the gradient of `Pad`.
  attrs: {T: any, Index: index}
  inputs:
    input: {type: T, doc: The tensor to cut from.}
    like: {type: T, doc: A tensor with the shape of the result. Its elements are not read.}
    begin: {type: Index, doc: A vector with the box's first position along each axis.}
  outputs:
    output:
      type: T
      doc: The elements in the box.
      shape: opwright.opdefs.array.arrays:slice_like_shape
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_move_box(ow_call, OW_OUT_OF_WHOLE, input_tensor, begin_tensor, 1, output_tensor));
  gradient:
    input: PadLike(grad_output, input, begin)
    like: none
  examples:
    - inputs: {input: [1, 2, 3, 4], like: [0, 0], begin: [1]}
      outputs: {output: [2, 3]}

- op: Pad
  summary: Surround a tensor with zeros.
  attrs: {T: any, Tpaddings: index}
  inputs:
    input: {type: T, doc: The tensor to pad.}
    paddings:
      type: Tpaddings[n, 2]
      doc: For each axis, how many zeros go before and how many after.
  outputs:
    output: {type: T, doc: The padded tensor., shape: "opwright.opdefs.array.arrays:pad_shape"}
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      TRY(ow_move_box(ow_call, OW_INTO_WHOLE, output_tensor, paddings_tensor, 2, input_tensor));
  gradient:
    input: SliceLike(grad_output, input, Reshape(Slice(paddings, [0, 0], [-1, 1]), [-1]))
  examples:
    - inputs: {input: [[1, 2]], paddings: [[1, 0], [0, 1]]}
      outputs: {output: [[0, 0, 0], [1, 2, 0]]}

- op: PadLike
  summary: Surround a tensor with zeros, up to the shape of another.
  description: >-
    This is the gradient of `Slice`.
  attrs: {T: any, Index: index}
  inputs:
    input: {type: T, doc: The tensor to pad.}
    like: {type: T, doc: A tensor with the shape of the result. Its elements are not read.}
    begin: {type: Index, doc: A vector with the number of zeros before `input` along each axis.}
  outputs:
    output: {type: T, doc: The padded tensor., shape: "opwright.opdefs.array.arrays:pad_like_shape"}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_move_box(ow_call, OW_INTO_WHOLE, output_tensor, begin_tensor, 1, input_tensor));
  gradient:
    input: SliceLike(grad_output, input, begin)
    like: none
  examples:
    - inputs: {input: [2, 3], like: [0, 0, 0, 0], begin: [1]}
      outputs: {output: [0, 2, 3, 0]}
