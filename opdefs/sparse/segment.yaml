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
      shape: opwright.runtime.host.sparse:unsorted_segment_sum_shape
      doc: One sum for each segment.
  c:
    helpers: '#include "ow_rows.h"'
    main: |
      const int64_t *ids;
      OW_TRY(ow_read_ids(ow_call, "segment_ids", segment_ids_tensor, INT64_MIN, *output_shape, &ids));
      return ow_sum_rows(ow_call, output_tensor, 0, data_tensor, ids, segment_ids_size);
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
      shape: opwright.runtime.host.sparse:unsorted_segment_sum_grad_shape
      doc: The gradient of each row.
  c:
    helpers: |
      #include "ow_rows.h"

      OW_ROUTINE void spread(char *output, const char *grad, const int64_t *ids, int64_t count,
                             int64_t bytes) {
        for (int64_t i = 0; i < count; i++, output += bytes)
          ids[i] < 0 ? memset(output, 0, bytes) : memcpy(output, grad + ids[i] * bytes, bytes);
      }
    main: |
      const int64_t *ids, bytes = ow_product(grad_shape, 1, grad_rank) * (int64_t)sizeof(T);
      OW_TRY(ow_read_ids(ow_call, "segment_ids", segment_ids_tensor, INT64_MIN, *grad_shape, &ids));
      spread((char *)output, (const char *)grad, ids, segment_ids_size, bytes);
  gradient: {grad: "opwright.runtime.host.sparse_gradients:unsorted_segment_sum_grad"}
  examples:
    - inputs: {grad: [[1, 2], [3, 4]], segment_ids: [1, -1, 0]}
      outputs: {output: [[3, 4], [0, 0], [1, 2]]}
