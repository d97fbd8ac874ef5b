/* Pooled lookups and their gradients. None builds an array with a row for each id. */
#ifndef OW_BAGS_H
#define OW_BAGS_H

#include "sparse/ow_numbering.h"
#include "sparse/ow_rows.h"

#define OW_WIDEST_BLOCK 64 /* columns whose sums stay in registers over a bag */

/* Checks the offsets, and the ids too if `table` is given. `weights` may be NULL.
 * The dtype is that of the op's first input. */
OW_ROUTINE int ow_read_bags(ow_frame *ow_call, const ow_tensor *table, const ow_tensor *ids,
                            const ow_tensor *offsets, const ow_tensor *weights, const char *mode,
                            bool include_last_offset, ow_bags *bags) {
  const int64_t total = ids->size, given = offsets->size, *listed;
  *bags = (ow_bags){.id_count = total,
                    .count = given - include_last_offset,
                    .weights = weights ? weights->data : NULL,
                    .is_mean = strcmp(mode, "mean") == 0,
                    .dtype = ow_call->tensors[0].dtype};
  TRY(ow_widen_ids(ow_call, offsets, &listed));
  SCRATCH(int64_t, starts, given + 1);
  memcpy(starts, listed, (size_t)given * sizeof *starts);
  starts[given] = total;
  if (!given && total) FAIL("offsets is empty, but there are %" PRId64 " ids", total);
  if (starts[0] != 0) FAIL("offsets[0] is %" PRId64 ", but must be 0", starts[0]);
  for (int64_t b = 1; b < given; b++) {
    if (starts[b] < starts[b - 1])
      FAIL("offsets[%" PRId64 "] is %" PRId64 ", but the one before is %" PRId64, b, starts[b],
           starts[b - 1]);
    if (starts[b] > total)
      FAIL("offsets[%" PRId64 "] is %" PRId64 ", but there are %" PRId64 " ids", b, starts[b],
           total);
  }
  if (starts[bags->count] != total)
    FAIL("the last offset is %" PRId64 ", but there are %" PRId64 " ids", starts[bags->count],
         total);
  bags->starts = starts;
  return table ? ow_read_ids(ow_call, "ids", ids, 0, table->shape[0], &bags->ids)
               : ow_widen_ids(ow_call, ids, &bags->ids);
}

/* `sums` is in the compute type, and `table` and `grad` in the storage type. */
typedef struct {
  ow_bags bags;
  char *sums;
  const char *table, *grad;
  int64_t width;
} ow_bag_job;

/* Has `range` fill `output`, a bag at a time. `grad` may be NULL. */
OW_ROUTINE int ow_run_on_bags(ow_frame *ow_call, ow_range range, const ow_tensor *output,
                              const ow_tensor *table, const void *grad, const ow_bags *bags) {
  ow_bag_job job = {*bags, NULL, table->data, grad, ow_product(table->shape, 1, table->rank)};
  const int64_t length = bags->id_count / ow_max_i64(1, bags->count) + 1;
  TRY(ow_open_sums(ow_call, output, &job.sums));
  ow_call->services->parallel(ow_call, range, &job, bags->count, length * (job.width + 16));
  ow_close_sums(output, job.sums);
  return OW_BODY_OK;
}

/* ---- Pooling ---- */

/* Columns `first` onwards of one bag: 1 of them, or a constant multiple of 8. */
OW_INLINE void ow_pool_floats(const ow_bag_job *job, int64_t b, int64_t first, int columns) {
  const int64_t *ids = job->bags.ids, end = job->bags.starts[b + 1];
  const int64_t width = columns == 1 ? 1 : job->width;
  const float *table = (const float *)job->table + first, *weights = job->bags.weights;
  const int vectors = columns / OW_FLOATS_PER_VECTOR;
  ow_floats sums[OW_WIDEST_BLOCK / OW_FLOATS_PER_VECTOR] = {0};
  float single = 0;
  const int64_t ahead = ow_min_i64(ow_ids_ahead(columns * 4), job->bags.id_count - end);
  for (int64_t i = job->bags.starts[b]; i < end; i++) {
    ow_prefetch_row(table + ids[i + ahead] * width, columns * 4);
    const float *row = table + ids[i] * width, weight = weights ? weights[i] : 1;
    if (columns == 1) single += weight * *row;
    for (int j = 0; j < vectors; j++) sums[j] += weight * ((const ow_floats *)row)[j];
  }
  float *output = (float *)job->sums + b * width + first;
  if (columns == 1) *output = single;
  for (int j = 0; j < vectors; j++) ((ow_floats *)output)[j] = sums[j];
}

OW_ROUTINE void ow_pool_any(const ow_bag_job *job, int64_t b) {
  const ow_bags *bags = &job->bags;
  const ow_row_adder add = ow_adder(bags->dtype);
  const int64_t stored = job->width * ow_itemsize(bags->dtype);
  const int64_t computed = job->width * ow_sum_bytes(bags->dtype);
  char *sum = memset(job->sums + b * computed, 0, (size_t)computed);
  for (int64_t i = bags->starts[b]; i < bags->starts[b + 1]; i++) {
    const int64_t coming = bags->ids[ow_min_i64(i + OW_IDS_AHEAD, bags->id_count - 1)];
    ow_prefetch_row(job->table + coming * stored, stored);
    add(sum, job->table + bags->ids[i] * stored, ow_weight(bags, i), job->width);
  }
}

OW_ROUTINE void ow_divide_row(const ow_bag_job *job, int64_t b, int64_t divisor) {
  const int64_t width = job->width;
  if (job->bags.dtype == OW_FLOAT64)
    for (int64_t j = 0; j < width; j++) ((double *)job->sums)[b * width + j] /= (double)divisor;
  else
    for (int64_t j = 0; j < width; j++) ((float *)job->sums)[b * width + j] /= (float)divisor;
}

OW_ROUTINE void ow_pool_range(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                              int64_t end) {
  const ow_bag_job *job = shared;
  const int64_t width = job->width;
  for (int64_t b = begin; b < end; b++) {
    if (job->bags.dtype != OW_FLOAT32 || (width != 1 && width % 8)) {
      ow_pool_any(job, b);
    } else if (width == 1) {
      ow_pool_floats(job, b, 0, 1);
    } else {
      int64_t j = 0;
      for (; width - j >= OW_WIDEST_BLOCK; j += OW_WIDEST_BLOCK)
        ow_pool_floats(job, b, j, OW_WIDEST_BLOCK);
      if (width & 32) ow_pool_floats(job, b, j, 32);
      if (width & 16) ow_pool_floats(job, b, j + (width & 32), 16);
      if (width & 8) ow_pool_floats(job, b, width - 8, 8);
    }
    if (job->bags.is_mean) ow_divide_row(job, b, ow_divisor(&job->bags, b));
  }
}

/* ---- The weights' gradient ---- */

#define OW_DOT_LANES 8

#define OW_DEFINE_BAG_DOTS(name, stored, computed, load)                                     \
  OW_ROUTINE void name(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,         \
                       int64_t end) {                                                        \
    const ow_bag_job job = *(const ow_bag_job *)shared;                                      \
    const stored *table = (const stored *)job.table;                                         \
    for (int64_t b = begin; b < end; b++)                                                    \
      for (int64_t i = job.bags.starts[b]; i < job.bags.starts[b + 1]; i++) {                \
        const int64_t coming = job.bags.ids[ow_min_i64(i + OW_IDS_AHEAD, job.bags.id_count - 1)]; \
        ow_prefetch_row(table + coming * job.width, job.width * (int64_t)sizeof *table);     \
        const stored *row = table + job.bags.ids[i] * job.width;                             \
        const stored *grad = (const stored *)job.grad + b * job.width;                       \
        computed lanes[OW_DOT_LANES] = {0}, dot = 0;                                         \
        int64_t j = 0;                                                                       \
        for (; j + OW_DOT_LANES <= job.width; j += OW_DOT_LANES)                             \
          _Pragma("GCC unroll 1") for (int k = 0; k < OW_DOT_LANES; k++)                     \
              lanes[k] += load(row[j + k]) * load(grad[j + k]);                              \
        for (int k = 0; k < OW_DOT_LANES; k++) dot += lanes[k];                              \
        _Pragma("GCC unroll 1") for (; j < job.width; j++) dot += load(row[j]) * load(grad[j]); \
        ((computed *)job.sums)[i] = dot / (computed)ow_divisor(&job.bags, b);                \
      }                                                                                      \
  }
OW_DEFINE_BAG_DOTS(ow_dots_float16, ow_float16, float, ow_float16_to_float)
OW_DEFINE_BAG_DOTS(ow_dots_bfloat16, ow_bfloat16, float, ow_bfloat16_to_float)
OW_DEFINE_BAG_DOTS(ow_dots_float32, float, float, OW_SAME)
OW_DEFINE_BAG_DOTS(ow_dots_float64, double, double, OW_SAME)

/* By dtype: for each id, the dot product of its row with its bag's gradient. */
static const ow_range ow_dot_ranges[] OW_UNUSED = {[OW_FLOAT16] = ow_dots_float16,
                                                   [OW_BFLOAT16] = ow_dots_bfloat16,
                                                   [OW_FLOAT32] = ow_dots_float32,
                                                   [OW_FLOAT64] = ow_dots_float64};

#endif
