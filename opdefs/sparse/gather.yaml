- op: GatherV2
  class: Gather
  summary: Pick slices along an axis.
  description: >
    The result has the shape of `params`, with the shape of `indices` in place of `axis`. Only the
    slices that are picked are read. Along axis 0 the gradient is `IndexedSlices`, so that a step
    on an embedding table costs no more than its lookup.
  attrs: {Tparams: any, Tindices: index, Taxis: index}
  inputs:
    params: {type: Tparams, doc: The tensor to pick from.}
    indices: {type: Tindices, doc: "Positions along `axis`, of any rank. None may be negative."}
    axis: {type: "Taxis[]", doc: The axis to pick along. A negative one counts from the end.}
  outputs:
    output:
      type: Tparams
      shape: opwright.opdefs.sparse.shapes:gather_shape
      value: opwright.opdefs.array.sizes:gather
      doc: The slices, in the order of `indices`.
  facts: {apart: [...], looks_up: [params, indices, axis]}
  c:
    helpers: '#include "sparse/ow_rows.h"'
    main: return ow_gather_along(ow_call, output_tensor, params_tensor, indices_tensor, *axis);
  gradient: {params: "opwright.opdefs.sparse.gradients:gather"}
  examples:
    - inputs: {params: [[1, 2], [3, 4], [5, 6]], indices: [2, 0, 2], axis: 0}
      outputs: {output: [[5, 6], [1, 2], [5, 6]]}
    - inputs: {params: [[1, 2, 3], [4, 5, 6]], indices: [2, 2], axis: -1}
      outputs: {output: [[3, 3], [6, 6]]}

- op: GatherGrad
  summary: Add slices into zeros along an axis, which is the dense gradient of a gather.
  attrs: {T: float, Tindices: index, Taxis: index}
  inputs:
    grad: {type: T, doc: The gradient of the gather's result.}
    indices: {type: Tindices, doc: The positions that were picked.}
    axis: {type: "Taxis[]", doc: The axis that they were picked along.}
    params_shape: {type: "int64[rank]", doc: The shape of the tensor that they were picked from.}
  outputs:
    output:
      type: T
      shape: opwright.opdefs.sparse.shapes:gather_grad_shape
      doc: For each slice, the sum of the gradients of its copies.
  c:
    helpers: '#include "sparse/ow_rows.h"'
    main: |
      int64_t along = *axis;
      const int64_t *ids;
      TRY(ow_settle_axis(ow_call, &along, rank));
      TRY(ow_read_ids(ow_call, "indices", indices_tensor, 0, output_shape[along], &ids));
      const ow_tensor targets = ow_id_list(ids, OW_INT64, indices_size);
      return ow_sum_rows(ow_call, output_tensor, along, grad_tensor, targets, NULL);
  gradient: {grad: "GatherV2(grad_output, indices, axis)"}
  examples:
    - inputs: {grad: [[1, 2], [3, 4]], indices: [2, 2], axis: 1, params_shape: [2, 3]}
      outputs: {output: [[0, 0, 3], [0, 0, 7]]}
