/* What the built-in ops with a `c` body share. Each function returns OW_BODY_*, for TRY.
 *
 * Shape functions have already checked axes and sizes, and worded the errors. The checks here and
 * in the drivers keep memory safe should a value have changed since. */
#ifndef OW_ARRAY_H
#define OW_ARRAY_H

#include "ow_body.h"

/* Compiled once in each file that calls it, however many instances the body has. */
#define OW_ROUTINE static OW_UNUSED __attribute__((noinline))

OW_INLINE int64_t ow_product(const int64_t *sizes, int64_t begin, int64_t end) {
  int64_t product = 1;
  for (int64_t axis = begin; axis < end; axis++) product *= sizes[axis];
  return product;
}

/* An element of an int32 or int64 tensor. */
OW_INLINE int64_t ow_index_at(const ow_tensor *indices, int64_t i) {
  return indices->dtype == OW_INT32 ? ((const int32_t *)indices->data)[i]
                                    : ((const int64_t *)indices->data)[i];
}

/* Counts a negative axis from the end. */
OW_INLINE int ow_settle_axis(ow_frame *ow_call, int64_t *axis, int64_t rank) {
  if (*axis < -rank || *axis >= rank)
    FAIL("axis %" PRId64 " is out of range for rank %" PRId64, *axis, rank);
  *axis += *axis < 0 ? rank : 0;
  return OW_BODY_OK;
}

/* Sets bit i of `axes` if `listed` has axis i. */
OW_ROUTINE int ow_read_axes(ow_frame *ow_call, const ow_tensor *listed, int64_t rank,
                            uint64_t *axes) {
  *axes = 0;
  for (int64_t i = 0; i < listed->size; i++) {
    int64_t axis = ow_index_at(listed, i);
    TRY(ow_settle_axis(ow_call, &axis, rank));
    *axes |= UINT64_C(1) << axis;
  }
  return OW_BODY_OK;
}

/* The strides of a contiguous tensor that has all the axes of `shape` but those in `missing`. */
OW_ROUTINE void ow_strides(int64_t rank, const int64_t *shape, uint64_t missing, int64_t *strides) {
  for (int64_t axis = rank - 1, stride = 1; axis >= 0; axis--) {
    strides[axis] = missing >> axis & 1 ? 0 : stride;
    stride *= missing >> axis & 1 ? 1 : shape[axis];
  }
}

/* The axes of `full` along which a tensor of `shape` is broadcast. */
OW_ROUTINE uint64_t ow_broadcast_axes(int64_t rank, const int64_t *shape, const ow_tensor *full) {
  uint64_t axes = 0;
  for (int64_t axis = 0, own = rank - full->rank; axis < full->rank; axis++, own++)
    if (own < 0 || shape[own] == 1) axes |= UINT64_C(1) << axis;
  return axes;
}

/* Fills `output` with `input`, which lacks `axes` and is repeated along them. */
OW_ROUTINE int ow_repeat(ow_frame *ow_call, const ow_tensor *input, uint64_t axes,
                         const ow_tensor *output) {
  int64_t to[OW_MAX_RANK], from[OW_MAX_RANK];
  ow_strides(output->rank, output->shape, 0, to);
  ow_strides(output->rank, output->shape, axes, from);
  COPY(output->rank, output->shape, VIEW(output, 0, to), VIEW(input, 0, from));
  return OW_BODY_OK;
}

OW_ROUTINE int ow_broadcast(ow_frame *ow_call, const ow_tensor *input, const ow_tensor *output) {
  return ow_repeat(ow_call, input, ow_broadcast_axes(input->rank, input->shape, output), output);
}

/* Fills `output` with the same elements in the same order. */
OW_ROUTINE int ow_reshape(ow_frame *ow_call, const ow_tensor *input, const ow_tensor *output) {
  const int64_t stride = 1;
  COPY(1, &output->size, VIEW(output, 0, &stride), VIEW(input, 0, &stride));
  return OW_BODY_OK;
}

typedef enum { OW_INTO_WHOLE, OW_OUT_OF_WHOLE } ow_direction;

OW_INLINE int ow_exchange(ow_frame *ow_call, ow_direction direction, int64_t rank,
                          const int64_t *shape, ow_view whole, ow_view part) {
  if (direction == OW_INTO_WHOLE) COPY(rank, shape, whole, part);
  else COPY(rank, shape, part, whole);
  return OW_BODY_OK;
}

/* Joins or splits: `parts` lie side by side along `axis` of `whole`, which they may lack. */
OW_ROUTINE int ow_move_parts(ow_frame *ow_call, ow_direction direction, const ow_tensor *whole,
                             int64_t axis, const ow_tensor *parts, int64_t count) {
  TRY(ow_settle_axis(ow_call, &axis, whole->rank));
  if (whole->size == 0) return OW_BODY_OK;
  const int64_t rows = ow_product(whole->shape, 0, axis);
  for (int64_t i = 0, offset = 0; i < count; offset += parts[i++].size / rows) {
    const int64_t shape[] = {rows, parts[i].size / rows};
    const int64_t in_whole[] = {whole->size / rows, 1}, in_part[] = {shape[1], 1};
    TRY(ow_exchange(ow_call, direction, 2, shape, VIEW(whole, offset, in_whole),
                    VIEW(&parts[i], 0, in_part)));
  }
  return OW_BODY_OK;
}

/* Slices, or pads with zeros. Along axis i, `box` starts at begin[i * step] of `whole`. */
OW_ROUTINE int ow_move_box(ow_frame *ow_call, ow_direction direction, const ow_tensor *whole,
                           const ow_tensor *begin, int64_t step, const ow_tensor *box) {
  int64_t in_whole[OW_MAX_RANK], in_box[OW_MAX_RANK], offset = 0;
  ow_strides(whole->rank, whole->shape, 0, in_whole);
  ow_strides(box->rank, box->shape, 0, in_box);
  for (int64_t axis = 0; axis < whole->rank; axis++)
    offset += ow_index_at(begin, axis * step) * in_whole[axis];
  if (direction == OW_INTO_WHOLE && box->size < whole->size)
    memset(whole->data, 0, (size_t)(whole->size * ow_itemsize(whole->dtype)));
  return ow_exchange(ow_call, direction, box->rank, box->shape, VIEW(whole, offset, in_whole),
                     VIEW(box, 0, in_box));
}

/* Axis i of `to` is axis order[i] of `from`, or the reverse. */
OW_ROUTINE int ow_transpose(ow_frame *ow_call, const ow_tensor *from, const ow_tensor *order,
                            bool is_inverse, const ow_tensor *to) {
  int64_t in_to[OW_MAX_RANK], in_from[OW_MAX_RANK], reordered[OW_MAX_RANK] = {0};
  ow_strides(to->rank, to->shape, 0, in_to);
  ow_strides(from->rank, from->shape, 0, in_from);
  for (int64_t i = 0; i < to->rank; i++) {
    int64_t axis = ow_index_at(order, i);
    TRY(ow_settle_axis(ow_call, &axis, to->rank));
    reordered[is_inverse ? axis : i] = in_from[is_inverse ? i : axis];
  }
  COPY(to->rank, to->shape, VIEW(to, 0, in_to), VIEW(from, 0, reordered));
  return OW_BODY_OK;
}

/* A tiled tensor, with each axis split into the repeats and the tile's own. Sizes of 1 are left
 * out, so that the rank stays within the limit. */
typedef struct {
  ow_tensor tensor;
  int64_t shape[2 * OW_MAX_RANK];
  uint64_t repeats;
} ow_tiling;

OW_ROUTINE void ow_split_tiles(ow_tiling *tiling, const ow_tensor *tiled, const int64_t *tile) {
  int64_t rank = 0;
  tiling->repeats = 0;
  for (int64_t axis = 0; axis < tiled->rank && tiled->size > 0; axis++) {
    if (tiled->shape[axis] > tile[axis]) {
      tiling->repeats |= UINT64_C(1) << rank;
      tiling->shape[rank++] = tiled->shape[axis] / ow_max_i64(tile[axis], 1);
    }
    if (tile[axis] > 1) tiling->shape[rank++] = tile[axis];
  }
  tiling->tensor = (ow_tensor){tiled->data, tiling->shape, rank, tiled->size, tiled->dtype};
}

OW_ROUTINE int ow_reduce_listed(ow_frame *ow_call, ow_reduction reduction, const ow_tensor *input,
                                const ow_tensor *listed, const ow_tensor *output) {
  uint64_t axes;
  TRY(ow_read_axes(ow_call, listed, input->rank, &axes));
  REDUCE(reduction, input, axes, output);
  return OW_BODY_OK;
}

#endif
