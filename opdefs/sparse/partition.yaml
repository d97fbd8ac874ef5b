- op: DynamicPartition
  summary: Deal rows out to several tensors.
  description: Each part keeps its rows in the order they had.
  attrs:
    num_partitions: {type: int, minimum: 1, doc: How many parts there are.}
    T: any
    Tindices: index
  inputs:
    data: {type: T, doc: "The rows. Its shape starts with that of `partitions`."}
    partitions: {type: Tindices, doc: "The part of each row, from 0 up to `num_partitions`."}
  outputs:
    outputs:
      type: list(T)
      length: num_partitions
      shape: opwright.opdefs.sparse.shapes:dynamic_partition_shapes
      doc: The parts.
  facts: {filters: partitions}
  c:
    helpers: |
      #include "sparse/ow_rows.h"

      OW_ROUTINE int count_rows(ow_frame *ow_call, const ow_tensor *partitions, int64_t part_count,
                                const int64_t **ids, int64_t **result) {
        TRY(ow_read_ids(ow_call, "partitions", partitions, 0, part_count, ids));
        SCRATCH(int64_t, counts, part_count);
        *result = memset(counts, 0, (size_t)part_count * sizeof *counts);
        for (int64_t i = 0; i < partitions->size; i++) counts[(*ids)[i]]++;
        return OW_BODY_OK;
      }

      /* Backwards, so that the counts serve as cursors. */
      OW_ROUTINE void deal(const ow_tensor *parts, int64_t *counts, const ow_tensor *data,
                           const ow_tensor *partitions, const int64_t *ids) {
        const int64_t bytes = ow_row_bytes(data, partitions->rank);
        for (int64_t i = partitions->size - 1; i >= 0; i--)
          ow_copy_row((char *)parts[ids[i]].data + --counts[ids[i]] * bytes,
                      (const char *)data->data + i * bytes, bytes);
      }
    main: |
      const int64_t *ids;
      int64_t *counts;
      TRY(count_rows(ow_call, partitions_tensor, outputs_count, &ids, &counts));
      for (int64_t k = 0; k < outputs_count; k++) {
        const ow_rows_shape shape = ow_shape_of_rows(counts[k], data_tensor, partitions_rank);
        ALLOCATE_ITEM(outputs, k, shape.rank, shape.sizes);
      }
      deal(outputs, counts, data_tensor, partitions_tensor, ids);
  gradient: {data: "DynamicPartitionGrad(grad_outputs, partitions)"}
  examples:
    - inputs: {data: [10, 20, 30, 40], partitions: [1, 0, 1, 1]}
      options: {num_partitions: 2}
      outputs: {outputs: [[20], [10, 30, 40]]}

- op: DynamicPartitionGrad
  summary: Put rows back in the order that they had before `DynamicPartition`.
  attrs: {T: any, Tindices: index}
  inputs:
    parts: {type: list(T), doc: "For each part, as many rows as `partitions` gives it."}
    partitions: {type: Tindices, doc: The part of each row.}
  outputs:
    output:
      type: T
      shape: opwright.opdefs.sparse.shapes:looked_up_shape
      doc: "One row for each element of `partitions`."
  c:
    helpers: |
      #include "sparse/ow_rows.h"

      OW_ROUTINE int collect(ow_frame *ow_call, const ow_tensor *output, const ow_tensor *parts,
                             int64_t part_count, const ow_tensor *partitions) {
        const int64_t *ids, bytes = ow_row_bytes(output, partitions->rank);
        TRY(ow_read_ids(ow_call, "partitions", partitions, 0, part_count, &ids));
        SCRATCH(int64_t, counts, part_count);
        memset(counts, 0, (size_t)part_count * sizeof *counts);
        for (int64_t i = 0; i < partitions->size; i++) counts[ids[i]]++;
        for (int64_t k = 0; k < part_count; k++)
          if (counts[k] != parts[k].shape[0])
            FAIL("parts[%" PRId64 "] has %" PRId64 " rows, but partitions gives it %" PRId64, k,
                 parts[k].shape[0], counts[k]);
        for (int64_t i = partitions->size - 1; i >= 0; i--)
          ow_copy_row((char *)output->data + i * bytes,
                      (const char *)parts[ids[i]].data + --counts[ids[i]] * bytes, bytes);
        return OW_BODY_OK;
      }
    main: return collect(ow_call, output_tensor, parts, parts_count, partitions_tensor);
  gradient: {parts: "DynamicPartition(grad_output, partitions, N)"}
  examples:
    - inputs: {parts: [[20], [10, 30, 40]], partitions: [1, 0, 1, 1]}
      outputs: {output: [10, 20, 30, 40]}

- op: DynamicStitch
  summary: Interleave the rows of several tensors.
  description: >
    `merged[indices[k][i]] = data[k][i]`. The highest index decides how many rows there are. Where
    an index repeats, the last row wins and alone gets a gradient. A row that no index names is
    zeros.
  attrs: {Tindices: index, T: any}
  inputs:
    indices: {type: list(Tindices), doc: Where each row goes. None may be negative.}
    data: {type: list(T), doc: "The rows. Each tensor's shape starts with that of its `indices`."}
  outputs:
    merged:
      type: T
      shape: opwright.opdefs.sparse.shapes:dynamic_stitch_shape
      doc: The rows in their places.
  c:
    helpers: |
      #include "sparse/ow_rows.h"

      OW_ROUTINE int read_lists(ow_frame *ow_call, const ow_tensor *indices, int64_t count,
                                const int64_t ***result, int64_t *row_count) {
        SCRATCH(const int64_t *, lists, count);
        int64_t highest = -1;
        for (int64_t k = 0; k < count; k++) {
          TRY(ow_read_listed_ids(ow_call, "indices", indices, k, INT64_MAX, &lists[k]));
          for (int64_t i = 0; i < indices[k].size; i++) highest = ow_max_i64(highest, lists[k][i]);
        }
        *result = lists;
        *row_count = highest + 1;
        return OW_BODY_OK;
      }

      OW_ROUTINE void stitch(const ow_tensor *merged, const ow_tensor *data,
                             const ow_tensor *indices, const int64_t **lists, int64_t count) {
        const int64_t bytes = ow_row_bytes(merged, 1);
        char *rows = memset(merged->data, 0, (size_t)(merged->shape[0] * bytes));
        for (int64_t k = 0; k < count; k++)
          for (int64_t i = 0; i < indices[k].size; i++)
            ow_copy_row(rows + lists[k][i] * bytes, (const char *)data[k].data + i * bytes, bytes);
      }
    main: |
      const int64_t **lists;
      int64_t row_count;
      TRY(read_lists(ow_call, indices, indices_count, &lists, &row_count));
      const ow_rows_shape shape = ow_shape_of_rows(row_count, &data[0], indices[0].rank);
      ALLOCATE_SHAPE(merged, shape.rank, shape.sizes);
      stitch(merged_tensor, data, indices, lists, indices_count);
  gradient: {data: "DynamicStitchGrad(grad_merged, indices)"}
  examples:
    - inputs: {indices: [[1], [0, 2, 3]], data: [[20], [10, 30, 40]]}
      outputs: {merged: [10, 20, 30, 40]}

- op: DynamicStitchGrad
  summary: Give each stitched row the gradient of its place, or zeros if it was overwritten.
  attrs: {T: float, Tindices: index}
  inputs:
    grad: {type: T, doc: The gradient of the stitched tensor.}
    indices: {type: list(Tindices), doc: Where each row went.}
  outputs:
    outputs:
      type: list(T)
      shape: opwright.opdefs.sparse.shapes:dynamic_stitch_grad_shapes
      doc: The gradient of each tensor of rows.
  c:
    helpers: |
      #include "sparse/ow_rows.h"

      OW_ROUTINE int unstitch(ow_frame *ow_call, const ow_tensor *outputs, const ow_tensor *grad,
                              const ow_tensor *indices, int64_t count) {
        const int64_t *ids, rows = grad->shape[0], bytes = ow_row_bytes(grad, 1);
        SCRATCH(bool, is_taken, rows);
        memset(is_taken, 0, (size_t)rows * sizeof *is_taken);
        for (int64_t k = count - 1; k >= 0; k--) {
          TRY(ow_read_listed_ids(ow_call, "indices", indices, k, rows, &ids));
          for (int64_t i = indices[k].size - 1; i >= 0; i--) {
            char *row = (char *)outputs[k].data + i * bytes;
            if (is_taken[ids[i]]) memset(row, 0, (size_t)bytes);
            else ow_copy_row(row, (const char *)grad->data + ids[i] * bytes, bytes);
            is_taken[ids[i]] = true;
          }
        }
        return OW_BODY_OK;
      }
    main: return unstitch(ow_call, outputs, grad_tensor, indices, indices_count);
  gradient: {grad: "opwright.opdefs.sparse.gradients:dynamic_stitch_grad"}
  examples:
    - inputs: {grad: [10, 20, 30], indices: [[1], [0, 2, 1]]}
      outputs: {outputs: [[0], [10, 30, 20]]}
