/* Copying and summing the rows that ids select. */
#ifndef OW_ROWS_H
#define OW_ROWS_H

#include "sparse/ow_ids.h"

#define OW_IDS_AHEAD 24
#define OW_COLUMNS_PER_PART 64 /* threads share a sum by columns, so each keeps the rows' order */

/* Float32 rows are added in explicit vectors: they are too short for a compiler's loop. */
#ifdef __AVX__
#define OW_FLOATS_PER_VECTOR 8
#else
#define OW_FLOATS_PER_VECTOR 4
#endif
typedef float ow_floats
    __attribute__((vector_size(OW_FLOATS_PER_VECTOR * 4), aligned(4), may_alias));

/* The shape of `count` rows, each shaped as `like` is from `axis` on. */
typedef struct {
  int64_t rank, sizes[OW_MAX_RANK + 1];
} ow_rows_shape;

OW_ROUTINE ow_rows_shape ow_shape_of_rows(int64_t count, const ow_tensor *like, int64_t axis) {
  ow_rows_shape shape = {1, {count}};
  while (axis < like->rank) shape.sizes[shape.rank++] = like->shape[axis++];
  return shape;
}

OW_INLINE int64_t ow_row_bytes(const ow_tensor *tensor, int64_t axis) {
  return ow_product(tensor->shape, axis, tensor->rank) * ow_itemsize(tensor->dtype);
}

/* A call of memcpy would cost more than routing an id does. */
OW_INLINE void ow_copy_row(void *to, const void *from, int64_t bytes) {
  if (bytes == 4) memcpy(to, from, 4);
  else if (bytes == 8) memcpy(to, from, 8);
  else memcpy(to, from, (size_t)bytes);
}

/* A narrow row takes so little time that the usual distance would not cover a miss. */
OW_INLINE int64_t ow_ids_ahead(int64_t bytes) { return OW_IDS_AHEAD * (bytes <= 64 ? 4 : 1); }

/* ---- Gathering ---- */

/* From each of several tables of `rows` rows, the rows that `ids` lists. */
typedef struct {
  char *output;
  const char *tables;
  const int64_t *ids;
  int64_t count, rows, row_bytes;
} ow_gather;

/* There are `listed` ids, which may be more than `count`. */
OW_INLINE void ow_copy_rows(char *output, const char *table, const int64_t *ids, int64_t count,
                            int64_t listed, int64_t bytes) {
  const int64_t ahead = ow_ids_ahead(bytes), prefetching = ow_min_i64(count, listed - ahead);
  int64_t i = 0;
  for (; i < prefetching; i++) {
    ow_prefetch_row(table + ids[i + ahead] * bytes, bytes);
    memcpy(output + i * bytes, table + ids[i] * bytes, (size_t)bytes);
  }
  for (; i < count; i++) memcpy(output + i * bytes, table + ids[i] * bytes, (size_t)bytes);
}

OW_ROUTINE void ow_gather_range(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                                int64_t end) {
  const ow_gather job = *(const ow_gather *)shared;
  for (int64_t count; begin < end; begin += count) {
    const int64_t first = begin % job.count, *ids = job.ids + first;
    const char *table = job.tables + begin / job.count * job.rows * job.row_bytes;
    char *output = job.output + begin * job.row_bytes;
    const int64_t listed = job.count - first;
    count = ow_min_i64(end - begin, listed);
    switch (job.row_bytes) {
      case 2: ow_copy_rows(output, table, ids, count, listed, 2); break;
      case 4: ow_copy_rows(output, table, ids, count, listed, 4); break;
      case 8: ow_copy_rows(output, table, ids, count, listed, 8); break;
      case 32: ow_copy_rows(output, table, ids, count, listed, 32); break;
      case 64: ow_copy_rows(output, table, ids, count, listed, 64); break;
      case 128: ow_copy_rows(output, table, ids, count, listed, 128); break;
      default: ow_copy_rows(output, table, ids, count, listed, job.row_bytes);
    }
  }
}

/* `axis`, which may count from the end, and `indices` are checked here. */
OW_ROUTINE int ow_gather_along(ow_frame *ow_call, const ow_tensor *output, const ow_tensor *params,
                               const ow_tensor *indices, int64_t axis) {
  TRY(ow_settle_axis(ow_call, &axis, params->rank));
  const int64_t width = ow_product(params->shape, axis + 1, params->rank);
  ow_gather job = {output->data,  params->data,        NULL,
                   indices->size, params->shape[axis], width * ow_itemsize(params->dtype)};
  TRY(ow_read_ids(ow_call, "indices", indices, 0, job.rows, &job.ids));
  if (output->size)
    ow_call->services->parallel(ow_call, ow_gather_range, &job, output->size / width, width + 16);
  return OW_BODY_OK;
}

/* ---- Summing ---- */

/* sum += scale * row, where `sum` has the compute type. Integers wrap, and take no scale. */
typedef void (*ow_row_adder)(void *sum, const void *row, double scale, int64_t width);

#define OW_DEFINE_ROW_ADDER(name, stored, computed, term)                                     \
  OW_ROUTINE void name(void *to, const void *from, double scale OW_UNUSED, int64_t width) {   \
    computed *restrict sum = to;                                                              \
    const stored *restrict row = from;                                                        \
    for (int64_t j = 0; j < width; j++) sum[j] += term;                                       \
  }
OW_DEFINE_ROW_ADDER(ow_add_float16, ow_float16, float, (float)scale * ow_float16_to_float(row[j]))
OW_DEFINE_ROW_ADDER(ow_add_bfloat16, ow_bfloat16, float,
                    (float)scale * ow_bfloat16_to_float(row[j]))
OW_DEFINE_ROW_ADDER(ow_add_float32, float, float, (float)scale * row[j])
OW_DEFINE_ROW_ADDER(ow_add_float64, double, double, scale * row[j])
OW_DEFINE_ROW_ADDER(ow_add_uint8, uint8_t, uint8_t, row[j])
OW_DEFINE_ROW_ADDER(ow_add_uint16, uint16_t, uint16_t, row[j])
OW_DEFINE_ROW_ADDER(ow_add_uint32, uint32_t, uint32_t, row[j])
OW_DEFINE_ROW_ADDER(ow_add_uint64, uint64_t, uint64_t, row[j])

OW_INLINE ow_row_adder ow_adder(ow_dtype dtype) {
  if (dtype == OW_FLOAT16) return ow_add_float16;
  if (dtype == OW_BFLOAT16) return ow_add_bfloat16;
  if (dtype >= OW_FLOAT32) return dtype == OW_FLOAT32 ? ow_add_float32 : ow_add_float64;
  const int64_t bytes = ow_itemsize(dtype);
  if (bytes <= 2) return bytes == 1 ? ow_add_uint8 : ow_add_uint16;
  return bytes == 4 ? ow_add_uint32 : ow_add_uint64;
}

OW_INLINE bool ow_is_half(ow_dtype dtype) { return dtype == OW_FLOAT16 || dtype == OW_BFLOAT16; }

OW_INLINE int64_t ow_sum_bytes(ow_dtype dtype) {
  return ow_is_half(dtype) ? 4 : ow_itemsize(dtype);
}

/* Where the sums for `output` are built: in itself, unless it is too narrow. */
OW_INLINE int ow_open_sums(ow_frame *ow_call, const ow_tensor *output, char **sums) {
  *sums = output->data;
  if (!ow_is_half(output->dtype)) return OW_BODY_OK;
  SCRATCH(float, wide, output->size);
  *sums = (char *)wide;
  return OW_BODY_OK;
}

OW_ROUTINE void ow_close_sums(const ow_tensor *output, const void *sums) {
  const float *wide = sums;
  const int64_t size = output->size;
  if (output->dtype == OW_FLOAT16)
    for (int64_t i = 0; i < size; i++)
      ((ow_float16 *)output->data)[i] = ow_float_to_float16(wide[i]);
  if (output->dtype == OW_BFLOAT16)
    for (int64_t i = 0; i < size; i++)
      ((ow_bfloat16 *)output->data)[i] = ow_float_to_bfloat16(wide[i]);
}

/* Bag b holds ids[starts[b]] up to ids[starts[b + 1]]. */
typedef struct {
  const int64_t *ids, *starts;
  int64_t id_count, count;
  const void *weights; /* NULL where all are 1 */
  bool is_mean;
  ow_dtype dtype;
} ow_bags;

OW_ROUTINE double ow_weight(const ow_bags *bags, int64_t i) {
  if (!bags->weights) return 1;
  switch (bags->dtype) {
    case OW_FLOAT16: return ow_float16_to_float(((const ow_float16 *)bags->weights)[i]);
    case OW_BFLOAT16: return ow_bfloat16_to_float(((const ow_bfloat16 *)bags->weights)[i]);
    case OW_FLOAT32: return ((const float *)bags->weights)[i];
    default: return ((const double *)bags->weights)[i];
  }
}

OW_INLINE int64_t ow_divisor(const ow_bags *bags, int64_t b) {
  return bags->is_mean ? ow_max_i64(1, bags->starts[b + 1] - bags->starts[b]) : 1;
}

/* Row i of `rows` is added to row targets[i] of `sums`, unless that is negative. With `bags`, row b
 * is added to the target of each id of bag b, as much as that id has in the bag. */
typedef struct {
  char *sums;
  const char *rows;
  ow_tensor targets;
  const ow_bags *bags;
  int64_t width;
  ow_dtype dtype;
} ow_scatter;

/* Some columns of a row. Float32 is added `in_vectors` if their number is 1 or a multiple of 8. */
OW_INLINE void ow_add_columns(const ow_scatter *job, int64_t target, int64_t row, double scale,
                              int64_t columns, bool in_vectors) {
  void *sum = job->sums + target * job->width * (in_vectors ? 4 : ow_sum_bytes(job->dtype));
  const void *terms = job->rows + row * job->width * (in_vectors ? 4 : ow_itemsize(job->dtype));
  if (!in_vectors) ow_adder(job->dtype)(sum, terms, scale, columns);
  else if (columns == 1) *(float *)sum += (float)scale * *(const float *)terms;
  else
    for (int64_t j = 0; j < columns / OW_FLOATS_PER_VECTOR; j++)
      ((ow_floats *)sum)[j] += (float)scale * ((const ow_floats *)terms)[j];
}

OW_INLINE void ow_scatter_columns(ow_scatter job, int64_t width, int64_t columns, bool in_vectors) {
  job.width = width; /* which may be a constant */
  if (!job.bags) {
    for (int64_t i = 0; i < job.targets.size; i++) {
      const int64_t target = ow_index_at(&job.targets, i);
      if (target >= 0) ow_add_columns(&job, target, i, 1, columns, in_vectors);
    }
    return;
  }
  const ow_bags bags = *job.bags;
  const int32_t *targets = job.targets.data;
  const float *weights = bags.weights;
  for (int64_t b = 0; b < bags.count; b++) {
    const int64_t divisor = ow_divisor(&bags, b);
    const float share = 1 / (float)divisor;
    for (int64_t i = bags.starts[b], end = bags.starts[b + 1]; i < end; i++) {
      const double scale = in_vectors ? (weights ? weights[i] * share : share)
                                      : ow_weight(job.bags, i) * (1 / (double)divisor);
      ow_add_columns(&job, targets[i], b, scale, columns, in_vectors);
    }
  }
}

/* The last part also takes the columns that are left over. */
OW_INLINE int64_t ow_part_count(int64_t width) {
  return ow_max_i64(1, width / OW_COLUMNS_PER_PART);
}

OW_ROUTINE void ow_scatter_range(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                                 int64_t end) {
  ow_scatter job = *(const ow_scatter *)shared;
  const int64_t width = job.width, first = begin * OW_COLUMNS_PER_PART;
  const int64_t columns = (end == ow_part_count(width) ? width : end * OW_COLUMNS_PER_PART) - first;
  job.sums += first * ow_sum_bytes(job.dtype), job.rows += first * ow_itemsize(job.dtype);
  if (job.dtype == OW_FLOAT32 && width == 1) ow_scatter_columns(job, 1, 1, true);
  else if (job.dtype == OW_FLOAT32 && width == 16) ow_scatter_columns(job, 16, 16, true);
  else if (job.dtype == OW_FLOAT32 && width % 8 == 0) ow_scatter_columns(job, width, columns, true);
  else ow_scatter_columns(job, width, columns, false);
}

/* The reverse of a gather: along `axis` of `output`, each row is the sum, in order, of the rows of
 * `data` that target it. Unless `bags` is NULL, `data` has a row for each, and `targets` is int32. */
OW_ROUTINE int ow_sum_rows(ow_frame *ow_call, const ow_tensor *output, int64_t axis,
                           const ow_tensor *data, ow_tensor targets, const ow_bags *bags) {
  if (!output->size) return OW_BODY_OK;
  const int64_t width = ow_product(output->shape, axis + 1, output->rank);
  const int64_t count = targets.size, parts = ow_part_count(width);
  const int64_t computed = ow_sum_bytes(data->dtype);
  char *sums;
  TRY(ow_open_sums(ow_call, output, &sums));
  memset(sums, 0, (size_t)(output->size * computed));
  ow_scatter job = {sums, data->data, targets, bags, width, data->dtype};
  for (int64_t table = 0; table < ow_product(output->shape, 0, axis); table++) {
    job.sums = sums + table * output->shape[axis] * width * computed;
    job.rows = (const char *)data->data + table * count * width * ow_itemsize(data->dtype);
    ow_call->services->parallel(ow_call, ow_scatter_range, &job, parts, count * (width / parts));
  }
  ow_close_sums(output, sums);
  return OW_BODY_OK;
}

#endif
