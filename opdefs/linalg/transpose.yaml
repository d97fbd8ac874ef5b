- op: Transpose
  group: linalg
  summary: Reorder the axes.
  attrs: {T: any, Tperm: index}
  inputs:
    x: {type: T, doc: Any tensor.}
    perm: {type: Tperm, doc: A vector that lists every axis once. Negative ones count from the end.}
  outputs:
    y:
      type: T
      doc: The tensor whose axis `i` is axis `perm[i]` of `x`.
      shape: opwright.opdefs.array.arrays:transpose_shape
  facts: {apart: [...]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_transpose(ow_call, x_tensor, perm_tensor, false, y_tensor));
  gradient:
    x: InverseTranspose(grad_y, perm)
  examples:
    - inputs: {x: [[1, 2, 3], [4, 5, 6]], perm: [1, 0]}
      outputs: {y: [[1, 4], [2, 5], [3, 6]]}

- op: InverseTranspose
  group: linalg
  summary: Undo a reordering of the axes.
  description: >-
    This is the gradient of `Transpose`.
  attrs: {T: any, Tperm: index}
  inputs:
    x: {type: T, doc: Any tensor.}
    perm: {type: Tperm, doc: A vector that lists every axis once. Negative ones count from the end.}
  outputs:
    y:
      type: T
      doc: The tensor whose axis `perm[i]` is axis `i` of `x`.
      shape: opwright.opdefs.array.arrays:inverse_transpose_shape
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_transpose(ow_call, x_tensor, perm_tensor, true, y_tensor));
  gradient:
    x: Transpose(grad_y, perm)
  examples:
    - inputs: {x: [[[1, 2, 3], [4, 5, 6]]], perm: [1, 2, 0]}
      outputs: {y: [[[1, 4]], [[2, 5]], [[3, 6]]]}
