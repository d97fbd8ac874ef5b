- op: BroadcastTo
  summary: Broadcast to a shape.
  attrs: {T: any, Tidx: index}
  inputs:
    input: {type: T, doc: The tensor to repeat.}
    shape: {type: Tidx, doc: The sizes of the result.}
  outputs:
    output:
      type: T
      doc: The input, repeated along the axes that it lacks or has with size 1.
      shape: opwright.opdefs.array.arrays:broadcast_to_shape
  facts: {apart: [..., shape], copies: input}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_broadcast(ow_call, input_tensor, output_tensor));
  gradient:
    input: SumLike(grad_output, input)
  examples:
    - inputs: {input: [[1], [2]], shape: [2, 3]}
      outputs: {output: [[1, 1, 1], [2, 2, 2]]}

- op: BroadcastLike
  summary: Broadcast to the shape of another tensor.
  description: >-
    This is the gradient of `SumLike`.
  attrs: {T: any}
  inputs:
    input: {type: T, doc: The tensor to repeat.}
    like: {type: T, doc: A tensor with the shape of the result. Its elements are not read.}
  outputs:
    output:
      type: T
      doc: The input, repeated along the axes that it lacks or has with size 1.
      shape: opwright.opdefs.array.arrays:broadcast_like_shape
  facts: {apart: [...], copies: input}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_broadcast(ow_call, input_tensor, output_tensor));
  gradient:
    input: SumLike(grad_output, input)
    like: none
  examples:
    - inputs: {input: [1, 2, 3], like: [[0, 0, 0], [0, 0, 0]]}
      outputs: {output: [[1, 2, 3], [1, 2, 3]]}

- op: Tile
  summary: Repeat a whole tensor along each axis.
  attrs: {T: any, Tmultiples: index}
  inputs:
    input: {type: T, doc: The tile.}
    multiples: {type: Tmultiples, doc: A vector with the number of copies along each axis.}
  outputs:
    output:
      type: T
      doc: The copies, side by side.
      shape: opwright.opdefs.array.arrays:tile_shape
  facts: {apart: [..., multiples]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      if (output_size == 0) return OW_BODY_OK;
      ow_tiling tiling;
      ow_split_tiles(&tiling, output_tensor, input_shape);
      TRY(ow_repeat(ow_call, input_tensor, tiling.repeats, &tiling.tensor));
  gradient:
    input: SumTiles(grad_output, input, multiples)
  examples:
    - inputs: {input: [[1, 2]], multiples: [2, 2]}
      outputs: {output: [[1, 2, 1, 2], [1, 2, 1, 2]]}

- op: SumTiles
  summary: Cut a tensor into equal tiles, and add them up.
  description: >-
    This is the gradient of `Tile`.
  attrs: {T: number, Tmultiples: index}
  inputs:
    input: {type: T, doc: A tensor with the shape that tiling `like` would give.}
    like: {type: T, doc: A tensor with the shape of the result. Its elements are not read.}
    multiples: {type: Tmultiples, doc: A vector with the number of copies along each axis.}
  outputs:
    output:
      type: T
      doc: The sum of the tiles.
      shape: opwright.opdefs.array.arrays:sum_tiles_shape
  c:
    helpers: '#include "array/ow_array.h"'
    main: |
      if (input_size == 0) {
        memset(output, 0, (size_t)output_size * sizeof(T));
        return OW_BODY_OK;
      }
      ow_tiling tiling;
      ow_split_tiles(&tiling, input_tensor, like_shape);
      REDUCE(OW_SUM, &tiling.tensor, tiling.repeats, output_tensor);
  gradient:
    input: Tile(grad_output, multiples)
    like: none
  examples:
    - inputs: {input: [1, 2, 3, 4, 5, 6], like: [0, 0], multiples: [3]}
      outputs: {output: [9, 12]}
