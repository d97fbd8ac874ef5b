- op: EmbeddingBag
  group: nn
  summary: Look up bags of rows in a table, and pool each bag.
  description: >
    Bag `b` holds the ids from `offsets[b]` up to the next offset, or to the end, as in PyTorch. An
    empty bag gives zeros. Rows are added in order, 16-bit floats in float32. The table's gradient
    is `IndexedSlices` in which each id appears once.
  attrs: &types {T: float, Tindices: index, Toffsets: index}
  inputs:
    table: &table {type: T, doc: One row for each id.}
    ids: &ids {type: "Tindices[n]", doc: "The ids of all the bags, one bag after another."}
    offsets: &offsets
      type: Toffsets[offset_count]
      doc: Where each bag starts in `ids`. The first is 0, and none is below the one before.
  options: &options
    mode:
      type: string
      default: sum
      choices: [sum, mean]
      doc: With `mean`, each bag's sum is divided by the number of its ids.
    include_last_offset:
      type: bool
      default: false
      doc: Whether `offsets` ends with one more element, the number of ids.
  outputs:
    output:
      type: T
      shape: opwright.opdefs.sparse.shapes:embedding_bag_shape
      doc: One row for each bag.
  facts: {looks_up: [table, ids], offsets: offsets}
  c:
    helpers: '#include "sparse/ow_bags.h"'
    main: |
      ow_bags bags;
      TRY(ow_read_bags(ow_call, table_tensor, ids_tensor, offsets_tensor, NULL, mode,
                       include_last_offset, &bags));
      return ow_run_on_bags(ow_call, ow_pool_range, output_tensor, table_tensor, NULL, &bags);
  gradient: {table: "opwright.opdefs.sparse.gradients:embedding_bag"}
  examples:
    - inputs: {table: [[1, 2], [3, 4], [5, 6]], ids: [0, 2, 1], offsets: [0, 2, 2]}
      outputs: {output: [[6, 8], [0, 0], [3, 4]]}
    - inputs: {table: [[1, 2], [3, 4], [5, 6]], ids: [0, 2, 2], offsets: [0, 2, 3]}
      options: {mode: mean, include_last_offset: true}
      outputs: {output: [[3, 4], [5, 6]]}

- op: WeightedEmbeddingBag
  group: nn
  summary: Look up bags of rows in a table, weight each row, and pool each bag.
  description: >
    It is `EmbeddingBag` with a factor for each id. A mean still divides by the number of ids, not
    by the sum of their weights.
  attrs: *types
  inputs:
    table: *table
    ids: *ids
    offsets: *offsets
    weights: {type: "T[n]", doc: The factor for each id's row.}
  options: *options
  outputs:
    output:
      type: T
      shape: opwright.opdefs.sparse.shapes:embedding_bag_shape
      doc: One row for each bag.
  facts: {looks_up: [table, ids], offsets: offsets}
  c:
    helpers: '#include "sparse/ow_bags.h"'
    main: |
      ow_bags bags;
      TRY(ow_read_bags(ow_call, table_tensor, ids_tensor, offsets_tensor, weights_tensor, mode,
                       include_last_offset, &bags));
      return ow_run_on_bags(ow_call, ow_pool_range, output_tensor, table_tensor, NULL, &bags);
  gradient:
    table: opwright.opdefs.sparse.gradients:weighted_embedding_bag
    weights: >
      EmbeddingBagWeightsGrad(grad_output, table, ids, offsets, mode=mode,
      include_last_offset=include_last_offset)
  examples:
    - inputs:
        table: [[1, 2], [3, 4], [5, 6]]
        ids: [0, 2, 1]
        offsets: [0, 2]
        weights: [2, 1, -1]
      outputs: {output: [[7, 10], [-3, -4]]}

- op: EmbeddingBagGrad
  group: nn
  summary: Find the gradient of the rows that bags used, with repeated ids merged.
  description: It works straight from the bags' gradients, and never builds a row for each id.
  attrs: *types
  inputs:
    grad: &grad {type: T, doc: The gradient of each bag.}
    ids: *ids
    offsets: *offsets
    weights:
      type: T[weight_count]
      doc: The factor for each id's row. Empty for bags without weights.
  options: *options
  outputs:
    indices: {type: "Tindices[distinct]", doc: "Each id once, in the order first seen."}
    values:
      type: T
      shape: opwright.opdefs.sparse.shapes:embedding_bag_grad_shape
      doc: The gradient of the row of each.
  requires: [weight_count == n or weight_count == 0]
  c:
    helpers: '#include "sparse/ow_bags.h"'
    main: |
      ow_bags bags;
      ow_numbering found;
      TRY(ow_read_bags(ow_call, NULL, ids_tensor, offsets_tensor,
                       weight_count ? weights_tensor : NULL, mode, include_last_offset, &bags));
      TRY(ow_number_keys(ow_call, bags.ids, n, &found));
      const ow_rows_shape shape = ow_shape_of_rows(found.keys.size, grad_tensor, 1);
      ALLOCATE(indices, found.keys.size);
      ALLOCATE_SHAPE(values, shape.rank, shape.sizes);
      ow_write_ids(indices_tensor, found.keys);
      return ow_sum_rows(ow_call, values_tensor, 0, grad_tensor, found.numbers, &bags);
  gradient:
    grad: opwright.opdefs.sparse.gradients:embedding_bag_grad_of_grad
    weights: opwright.opdefs.sparse.gradients:embedding_bag_grad_of_weights
  examples:
    - inputs: {grad: [[1, 2], [3, 4]], ids: [7, 2, 7], offsets: [0, 2], weights: [1, 1, 2]}
      outputs: {indices: [7, 2], values: [[7, 10], [1, 2]]}

- op: EmbeddingBagWeightsGrad
  group: nn
  summary: Find the gradient of the weights of bags.
  attrs: *types
  inputs:
    grad: *grad
    table: *table
    ids: *ids
    offsets: *offsets
  options: *options
  outputs:
    output:
      type: T
      shape: opwright.opdefs.sparse.shapes:embedding_bag_weights_grad_shape
      doc: The gradient of each id's weight.
  c:
    helpers: '#include "sparse/ow_bags.h"'
    main: |
      ow_bags bags;
      TRY(ow_read_bags(ow_call, table_tensor, ids_tensor, offsets_tensor, NULL, mode,
                       include_last_offset, &bags));
      return ow_run_on_bags(ow_call, ow_dot_ranges[bags.dtype], output_tensor, table_tensor,
                            grad_tensor->data, &bags);
  facts: {looks_up: [table, ids]}
  gradient:
    grad: >
      WeightedEmbeddingBag(table, ids, offsets, grad_output, mode=mode,
      include_last_offset=include_last_offset)
    table: opwright.opdefs.sparse.gradients:embedding_bag_weights_grad_of_table
  examples:
    - inputs:
        grad: [[1, 0], [1, 1]]
        table: [[1, 2], [3, 4], [5, 6]]
        ids: [0, 2, 1]
        offsets: [0, 2]
      outputs: {output: [1, 5, 7]}
