- op: Unique
  summary: Find the distinct elements of a vector, in the order they first appear.
  description: >
    `y[idx]` equals `x`. The time is linear in the length. Elements are compared as numbers: the two
    zeros are one element, and every NaN is an element of its own.
  attrs: {T: any}
  inputs:
    x: {type: "T[n]", doc: The elements.}
  options:
    out_idx: {type: type, default: int32, choices: [int32, int64], doc: The dtype of `idx`.}
  outputs:
    y: {type: "T[distinct]", doc: The distinct elements.}
    idx: {type: "out_idx[n]", doc: Where each element of `x` is in `y`.}
  facts: {distinct: x}
  c:
    helpers: |
      #include "sparse/ow_numbering.h"
      #include "sparse/ow_rows.h"

      OW_INLINE uint64_t bits_at(const void *data, int64_t bytes, int64_t i) {
        if (bytes <= 2)
          return bytes == 1 ? ((const uint8_t *)data)[i] : ((const uint16_t *)data)[i];
        return bytes == 4 ? ((const uint32_t *)data)[i] : ((const uint64_t *)data)[i];
      }

      /* Keys that are equal exactly where the elements are. */
      OW_ROUTINE int read_keys(ow_frame *ow_call, const ow_tensor *x, const int64_t **result) {
        static const uint64_t infinities[] = {[OW_FLOAT16] = 0x7c00, [OW_BFLOAT16] = 0x7f80,
                                              [OW_FLOAT32] = 0x7f800000,
                                              [OW_FLOAT64] = 0x7ff0000000000000};
        if (x->dtype == OW_INT32 || x->dtype == OW_INT64) return ow_widen_ids(ow_call, x, result);
        const int64_t bytes = ow_itemsize(x->dtype);
        const uint64_t infinity = infinities[x->dtype], sign = (uint64_t)1 << (8 * bytes - 1);
        SCRATCH(int64_t, keys, x->size);
        for (int64_t i = 0; i < x->size; i++) {
          uint64_t bits = bits_at(x->data, bytes, i);
          if (infinity && bits == sign) bits = 0;
          if (infinity && (bits & ~sign) > infinity)
            bits = infinities[OW_FLOAT64] + 1 + (uint64_t)i;
          keys[i] = (int64_t)bits;
        }
        *result = keys;
        return OW_BODY_OK;
      }

      OW_ROUTINE int copy_firsts(ow_frame *ow_call, const ow_tensor *y, const ow_tensor *x,
                                 const ow_numbering *found) {
        if (x->dtype == OW_INT32 || x->dtype == OW_INT64) {
          ow_write_ids(y, found->keys);
          return OW_BODY_OK;
        }
        const int32_t *numbers = found->numbers.data;
        SCRATCH(int64_t, firsts, y->size);
        for (int64_t i = x->size - 1; i >= 0; i--) firsts[numbers[i]] = i;
        ow_gather job = {y->data, x->data, firsts, y->size, x->size, ow_itemsize(x->dtype)};
        ow_gather_range(ow_call, &job, 0, y->size);
        return OW_BODY_OK;
      }
    main: |
      const int64_t *keys;
      ow_numbering found;
      TRY(read_keys(ow_call, x_tensor, &keys));
      TRY(ow_number_keys(ow_call, keys, n, &found));
      ALLOCATE(y, found.keys.size);
      ow_write_ids(idx_tensor, found.numbers);
      return copy_firsts(ow_call, y_tensor, x_tensor, &found);
  gradient: {x: "opwright.opdefs.sparse.gradients:unique"}
  examples:
    - {inputs: {x: [7, 3, 7, 9, 3]}, outputs: {y: [7, 3, 9], idx: [0, 1, 0, 2, 1]}}
