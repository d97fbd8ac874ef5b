- op: PartitionedGather
  summary: Look up rows in a table that is stored as several blocks of rows.
  description: >
    It is a gather from the concatenation of `parts`, which is never built. Each part's gradient is
    `IndexedSlices` that number the rows within that part.
  attrs: {T: any, Tindices: index}
  inputs:
    parts: {type: list(T), doc: "The blocks, in order."}
    ids: {type: Tindices, doc: The rows of the whole table to take.}
  outputs:
    output:
      type: T
      shape: opwright.opdefs.sparse.shapes:looked_up_shape
      doc: One row for each element of `ids`.
  facts: {apart: [...], looks_up: [parts, ids]}
  c:
    helpers: |
      #include "sparse/ow_parts.h"
    main: return ow_gather_parts(ow_call, output_tensor, parts, parts_count, ids_tensor);
  gradient: {parts: "opwright.opdefs.sparse.gradients:partitioned_gather"}
  examples:
    - inputs: {parts: [[[1, 2], [3, 4]], [[5, 6]]], ids: [2, 0, 2]}
      outputs: {output: [[5, 6], [1, 2], [5, 6]]}

- op: RouteIds
  summary: Find the block of a table that holds each row, and the row's place in it.
  attrs: {Tindices: index}
  inputs:
    ids: {type: Tindices, doc: Rows of the whole table.}
    sizes: {type: "int64[part_count]", doc: How many rows each block has.}
  outputs:
    partitions: {type: Tindices, doc: The block of each id.}
    rows: {type: Tindices, doc: The row of each id within its block.}
  facts: {apart: [...]}
  c:
    helpers: |
      #include "sparse/ow_parts.h"
    main: |
      ow_routes routes;
      TRY(ow_read_routes(ow_call, sizes, part_count, ids_tensor, &routes));
      for (int64_t i = 0; i < ids_size; i++) {
        const int64_t part = ow_part_of(&routes, routes.ids[i]);
        partitions[i] = (Tindices)part;
        rows[i] = (Tindices)(routes.ids[i] - routes.starts[part]);
      }
  examples:
    - inputs: {ids: [9, 0, 4, 3], sizes: [4, 3, 3]}
      outputs: {partitions: [2, 0, 1, 0], rows: [2, 0, 0, 3]}
