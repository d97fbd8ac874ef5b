- op: SegmentSum
  group: math
  summary: Sum the runs of rows that share a segment id.
  description: >
    The last id decides how many segments there are, and one with no rows gives zeros. Rows are
    added in order, 16-bit floats in float32.
  attrs: {T: number, Tindices: index}
  inputs:
    data: {type: T, doc: The rows.}
    segment_ids: {type: "Tindices[n]", doc: "The segment of each row: sorted, and not negative."}
  outputs:
    output:
      type: T
      shape: opwright.opdefs.sparse.shapes:segment_sum_shape
      doc: One sum for each segment.
  facts: {apart: [...]}
  c:
    helpers: |
      #include "sparse/ow_rows.h"

      OW_ROUTINE int read_sorted(ow_frame *ow_call, const ow_tensor *tensor,
                                 const int64_t **result) {
        TRY(ow_read_ids(ow_call, "segment_ids", tensor, 0, INT64_MAX, result));
        const int64_t *ids = *result;
        for (int64_t i = 1; i < tensor->size; i++)
          if (ids[i] < ids[i - 1])
            FAIL("segment_ids must be sorted, but segment_ids[%" PRId64 "] is %" PRId64
                 " and the one before is %" PRId64, i, ids[i], ids[i - 1]);
        return OW_BODY_OK;
      }
    main: |
      const int64_t *ids;
      TRY(read_sorted(ow_call, segment_ids_tensor, &ids));
      const ow_rows_shape shape = ow_shape_of_rows(n ? ids[n - 1] + 1 : 0, data_tensor, 1);
      ALLOCATE_SHAPE(output, shape.rank, shape.sizes);
      const ow_tensor targets = ow_id_list(ids, OW_INT64, n);
      return ow_sum_rows(ow_call, output_tensor, 0, data_tensor, targets, NULL);
  gradient: {data: "UnsortedSegmentSumGrad(grad_output, segment_ids)"}
  examples:
    - inputs: {data: [[1, 2], [3, 4], [5, 6]], segment_ids: [0, 0, 2]}
      outputs: {output: [[4, 6], [0, 0], [5, 6]]}

- op: UnsortedSegmentSum
  group: math
  summary: Sum the rows that share a segment id.
  description: >
    Rows are added in order, 16-bit floats in float32. A segment with no rows gives zeros.
  attrs: {T: number, Tindices: index, Tnumsegments: index}
  inputs:
    data: {type: T, doc: "The rows. Its shape starts with that of `segment_ids`."}
    segment_ids:
      type: Tindices
      doc: The segment of each row, below `num_segments`. A row with a negative id is dropped.
    num_segments: {type: "Tnumsegments[]", doc: How many segments there are.}
  outputs:
    output:
      type: T
      shape: opwright.opdefs.sparse.shapes:unsorted_segment_sum_shape
      doc: One sum for each segment.
  facts: {apart: [...], scatters: [data, segment_ids]}
  c:
    helpers: '#include "sparse/ow_rows.h"'
    main: |
      const int64_t *ids;
      TRY(ow_read_ids(ow_call, "segment_ids", segment_ids_tensor, INT64_MIN, *output_shape,
                      &ids));
      const ow_tensor targets = ow_id_list(ids, OW_INT64, segment_ids_size);
      return ow_sum_rows(ow_call, output_tensor, 0, data_tensor, targets, NULL);
  gradient: {data: "UnsortedSegmentSumGrad(grad_output, segment_ids)"}
  examples:
    - inputs: {data: [[1, 2], [3, 4], [5, 6], [7, 8]], segment_ids: [2, 0, 2, -1], num_segments: 3}
      outputs: {output: [[3, 4], [0, 0], [6, 8]]}

- op: UnsortedSegmentSumGrad
  group: math
  summary: Give each row the gradient of its segment, or zeros if it was dropped.
  attrs: {T: float, Tindices: index}
  inputs:
    grad: {type: T, doc: The gradient of each segment's sum.}
    segment_ids: {type: Tindices, doc: The segment of each row. Negative for a dropped one.}
  outputs:
    output:
      type: T
      shape: opwright.opdefs.sparse.shapes:unsorted_segment_sum_grad_shape
      doc: The gradient of each row.
  c:
    as_bits: [T]
    helpers: |
      #include "sparse/ow_rows.h"

      OW_ROUTINE void spread(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                             int64_t end) {
        const ow_gather job = *(const ow_gather *)shared;
        for (int64_t i = begin, bytes = job.row_bytes; i < end; i++)
          if (job.ids[i] < 0) memset(job.output + i * bytes, 0, (size_t)bytes);
          else ow_copy_row(job.output + i * bytes, job.tables + job.ids[i] * bytes, bytes);
      }
    main: |
      ow_gather job = {(char *)output, (const char *)grad, .row_bytes = ow_row_bytes(grad_tensor, 1)};
      TRY(ow_read_ids(ow_call, "segment_ids", segment_ids_tensor, INT64_MIN, *grad_shape, &job.ids));
      ow_call->services->parallel(ow_call, spread, &job, segment_ids_size, job.row_bytes / 4 + 4);
  gradient: {grad: "opwright.opdefs.sparse.gradients:unsorted_segment_sum_grad"}
  examples:
    - inputs: {grad: [[1, 2], [3, 4]], segment_ids: [1, -1, 0]}
      outputs: {output: [[3, 4], [0, 0], [1, 2]]}
