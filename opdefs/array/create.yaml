- op: Fill
  summary: Make a tensor whose elements are all one value.
  attrs: {T: any, index_type: index}
  inputs:
    dims: {type: index_type, doc: The sizes of the result.}
    value: {type: "T[]", doc: The value.}
  outputs:
    output: {type: T, doc: The filled tensor., shape: "opwright.opdefs.array.arrays:fill_shape"}
  facts: {apart: [dims]}
  c:
    helpers: '#include "array/ow_array.h"'
    main: TRY(ow_broadcast(ow_call, value_tensor, output_tensor));
  gradient:
    value: SumLike(grad_output, value)
  examples:
    - inputs: {dims: [2, 3], value: 7}
      outputs: {output: [[7, 7, 7], [7, 7, 7]]}

- op: Range
  summary: Make evenly spaced numbers.
  attrs: {Tidx: [int32, int64, float32, float64, float16, bfloat16]}
  inputs:
    start: {type: "Tidx[]", doc: The first number.}
    limit: {type: "Tidx[]", doc: "The bound, which is left out."}
    delta:
      type: Tidx[]
      doc: The step. It is not zero, and leads from `start` towards `limit`.
  outputs:
    output:
      type: Tidx
      doc: The vector of `start + i * delta`.
      shape: opwright.opdefs.array.arrays:range_shape
  facts: {counts: [start, delta]}
  c: |
    const Tidx_compute first = Tidx_load(*start), step = Tidx_load(*delta);
    for (int64_t i = 0; i < output_size; i++)
      output[i] = Tidx_store(first + (Tidx_compute)i * step);
  gradient:
    start: SumLike(grad_output, start)
    limit: none
    delta: SumLike(grad_output * round((output - start) / delta), delta)
  examples:
    - inputs: {start: 3, limit: 10, delta: 2}
      outputs: {output: [3, 5, 7, 9]}

- op: OneHot
  summary: Mark one position along a new axis for each index.
  attrs: {T: any, TI: [int32, int64, uint8, int8]}
  inputs:
    indices: {type: TI, doc: "The positions. One outside `[0, depth)` marks nothing."}
    depth: {type: int32, doc: "A scalar: the size of the new axis."}
    on_value: {type: "T[]", doc: The value at a marked position.}
    off_value: {type: "T[]", doc: The value everywhere else.}
  options:
    axis:
      type: int
      default: -1
      doc: Where the new axis is in the result. A negative one counts from the end.
  outputs:
    output:
      type: T
      doc: The shape of `indices`, with the new axis.
      shape: opwright.opdefs.array.arrays:one_hot_shape
  facts: {apart: [...]}
  c:
    as_bits: [T]
    helpers: |
      #include "array/ow_array.h"

      OW_ROUTINE int mark(ow_frame *ow_call, const ow_tensor *indices, int64_t axis,
                          const void *value, const ow_tensor *output) {
        TRY(ow_settle_axis(ow_call, &axis, output->rank));
        const int64_t depth = output->shape[axis], itemsize = ow_itemsize(output->dtype);
        const int64_t inner = ow_product(output->shape, axis + 1, output->rank);
        for (int64_t i = 0; i < indices->size; i++) {
          const int64_t index = indices->dtype == OW_UINT8  ? ((const uint8_t *)indices->data)[i]
                                : indices->dtype == OW_INT8 ? ((const int8_t *)indices->data)[i]
                                                            : ow_index_at(indices, i);
          if (index < 0 || index >= depth) continue;
          const int64_t position = (i / inner * depth + index) * inner + i % inner;
          memcpy((char *)output->data + position * itemsize, value, (size_t)itemsize);
        }
        return OW_BODY_OK;
      }
    main: |
      TRY(ow_broadcast(ow_call, off_value_tensor, output_tensor));
      TRY(mark(ow_call, indices_tensor, axis, on_value, output_tensor));
  gradient:
    on_value: >-
      SumLike(grad_output
      * OneHot(indices, depth, OnesLike(on_value), ZerosLike(on_value), axis=axis), on_value)
    off_value: >-
      SumLike(grad_output
      * OneHot(indices, depth, ZerosLike(on_value), OnesLike(on_value), axis=axis), off_value)
  examples:
    - inputs: {indices: [2, -1], depth: 3, on_value: 5, off_value: 1}
      outputs: {output: [[1, 1, 5], [1, 1, 1]]}
