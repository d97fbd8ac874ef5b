op: MergeSlices
group: sparse
summary: Sum the rows that share an index.
description: >
  It leaves a sparse gradient with each index once, as an update that is not linear needs it. Rows
  are added in order, 16-bit floats in float32. The time is linear in the number of indices,
  whatever their values.
attrs: {Tindices: index, T: float}
inputs:
  indices: {type: "Tindices[n]", doc: The index of each row.}
  values: {type: T, doc: One row for each index.}
outputs:
  merged_indices: {type: "Tindices[distinct]", doc: "Each index once, in the order first seen."}
  merged_values:
    type: T
    shape: opwright.opdefs.sparse.shapes:merge_slices_shape
    doc: The sum of the rows of each.
facts: {distinct: indices, scatters: [values, indices]}
c:
  helpers: |
    #include "sparse/ow_numbering.h"
    #include "sparse/ow_rows.h"
  main: |
    const int64_t *ids;
    ow_numbering found;
    TRY(ow_widen_ids(ow_call, indices_tensor, &ids));
    TRY(ow_number_keys(ow_call, ids, n, &found));
    const ow_rows_shape shape = ow_shape_of_rows(found.keys.size, values_tensor, 1);
    ALLOCATE(merged_indices, found.keys.size);
    ALLOCATE_SHAPE(merged_values, shape.rank, shape.sizes);
    ow_write_ids(merged_indices_tensor, found.keys);
    return ow_sum_rows(ow_call, merged_values_tensor, 0, values_tensor, found.numbers, NULL);
gradient: {values: "opwright.opdefs.sparse.gradients:merge_slices"}
examples:
  - inputs: {indices: [7, 2, 7], values: [[1, 2], [3, 4], [5, 6]]}
    outputs: {merged_indices: [7, 2], merged_values: [[6, 8], [3, 4]]}
