/* ArgMax and ArgMin: the reduction driver finds each extreme, and a search finds where it is. */
#ifndef OW_LOCATE_H
#define OW_LOCATE_H

#include "array/ow_array.h"

/* `input` is [outer, n, inner], and the other two are [outer, inner]. */
typedef struct {
  const ow_tensor *input, *extremes, *output;
  int64_t n, inner;
} ow_search;

#define OW_SEARCH_WIDTH 256 /* columns that are searched together */

/* Elements are compared as bits, so that one loop serves every dtype of a size. Any NaN matches,
 * since the extreme is then NaN, and so does either zero. For integers `infinity` is all ones and
 * `magnitude` is too. */
#define OW_DEFINE_SEARCH(U)                                                                    \
  OW_INLINE bool ow_matches_##U(U bits, U extreme, U magnitude, U infinity) {                  \
    return (bits == extreme) | !((bits | extreme) & magnitude) | ((bits & magnitude) > infinity); \
  }                                                                                            \
  static void ow_search_##U(const U *terms, const U *extremes, int64_t n, int64_t inner,       \
                            int64_t width, U infinity, int64_t *restrict found) {              \
    const U magnitude = infinity == (U)-1 ? infinity : (U)((U)-1 >> 1);                        \
    if (inner == 1) {                                                                          \
      int64_t i = 0;                                                                           \
      for (U any = 0; i + 32 < n; i += 32) {                                                   \
        _Pragma("GCC unroll 1") for (int k = 0; k < 32; k++)                                   \
          any |= ow_matches_##U(terms[i + k], *extremes, magnitude, infinity);                 \
        if (any) break;                                                                        \
      }                                                                                        \
      while (i < n - 1 && !ow_matches_##U(terms[i], *extremes, magnitude, infinity)) i++;      \
      *found = i;                                                                              \
      return;                                                                                  \
    }                                                                                          \
    memset(found, 0, (size_t)width * sizeof *found);                                           \
    for (int64_t i = n - 1; i >= 0; i--)                                                       \
      for (int64_t j = 0; j < width; j++)                                                      \
        found[j] =                                                                             \
            ow_matches_##U(terms[i * inner + j], extremes[j], magnitude, infinity) ? i : found[j]; \
  }
OW_DEFINE_SEARCH(uint8_t)
OW_DEFINE_SEARCH(uint16_t)
OW_DEFINE_SEARCH(uint32_t)
OW_DEFINE_SEARCH(uint64_t)

OW_INLINE uint64_t ow_infinity_bits(ow_dtype dtype) {
  switch (dtype) {
    case OW_FLOAT16: return 0x7c00;
    case OW_BFLOAT16: return 0x7f80;
    case OW_FLOAT32: return 0x7f800000;
    case OW_FLOAT64: return UINT64_C(0x7ff) << 52;
    default: return UINT64_MAX;
  }
}

/* An item is up to OW_SEARCH_WIDTH neighbouring results. */
static void ow_search_range(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                            int64_t end) {
  const ow_search *search = shared;
  const int64_t n = search->n, inner = search->inner, tiles = (inner - 1) / OW_SEARCH_WIDTH + 1;
  const int64_t itemsize = ow_itemsize(search->input->dtype);
  const uint64_t infinity = ow_infinity_bits(search->input->dtype);
  for (int64_t item = begin; item < end; item++) {
    const int64_t outer = item / tiles, column = item % tiles * OW_SEARCH_WIDTH;
    const int64_t width = ow_min_i64(OW_SEARCH_WIDTH, inner - column), at = outer * inner + column;
    const void *terms = (char *)search->input->data + (outer * n * inner + column) * itemsize;
    const void *extremes = (char *)search->extremes->data + at * itemsize;
    int64_t found[OW_SEARCH_WIDTH];
    switch (itemsize) {
      case 1: ow_search_uint8_t(terms, extremes, n, inner, width, infinity, found); break;
      case 2: ow_search_uint16_t(terms, extremes, n, inner, width, infinity, found); break;
      case 4: ow_search_uint32_t(terms, extremes, n, inner, width, infinity, found); break;
      default: ow_search_uint64_t(terms, extremes, n, inner, width, infinity, found);
    }
    void *results = search->output->data;
    for (int64_t j = 0; j < width; j++) {
      if (search->output->dtype == OW_INT32) ((int32_t *)results)[at + j] = (int32_t)found[j];
      else ((int64_t *)results)[at + j] = found[j];
    }
  }
}

OW_ROUTINE int ow_locate(ow_frame *ow_call, ow_reduction reduction, const ow_tensor *input,
                         const ow_tensor *listed, const ow_tensor *output) {
  if (output->size == 0) return OW_BODY_OK;
  if (input->size == 0) FAIL("an empty axis has no extreme");
  uint64_t axes;
  TRY(ow_read_axes(ow_call, listed, input->rank, &axes));
  const int64_t itemsize = ow_itemsize(input->dtype);
  SCRATCH(char, values, output->size * itemsize);
  const ow_tensor extremes = {values, output->shape, output->rank, output->size, input->dtype};
  REDUCE(reduction, input, axes, &extremes);

  ow_search search = {input, &extremes, output, input->size / output->size, 1};
  ow_tensor packed;
  const uint64_t above = axes + (axes & -axes); /* the lowest run of bits, carried away */
  if (above & axes) {
    /* The axes are not neighbours, so move them all to the end. */
    int64_t from[OW_MAX_RANK], to[OW_MAX_RANK], among_kept[OW_MAX_RANK];
    ow_strides(input->rank, input->shape, 0, from);
    ow_strides(input->rank, input->shape, ~axes, to);
    ow_strides(input->rank, input->shape, axes, among_kept);
    for (int64_t axis = 0; axis < input->rank; axis++) to[axis] += among_kept[axis] * search.n;
    SCRATCH(char, moved, input->size * itemsize);
    packed = (ow_tensor){moved, &input->size, 1, input->size, input->dtype};
    COPY(input->rank, input->shape, VIEW(&packed, 0, to), VIEW(input, 0, from));
    search.input = &packed;
  } else {
    for (int64_t axis = input->rank - 1; axis >= 0 && !(axes >> axis & 1); axis--)
      search.inner *= input->shape[axis];
  }
  const int64_t items = output->size / search.inner * ((search.inner - 1) / OW_SEARCH_WIDTH + 1);
  ow_call->services->parallel(ow_call, ow_search_range, &search, items, input->size / items);
  return OW_BODY_OK;
}

#endif
