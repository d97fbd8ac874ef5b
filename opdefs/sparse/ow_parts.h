/* Lookups in a table that is stored as several blocks of rows. */
#ifndef OW_PARTS_H
#define OW_PARTS_H

#include "sparse/ow_rows.h"

#define OW_ROUTED_AT_ONCE 64 /* rows that are found and prefetched before any is copied */

/* Part k holds the rows from starts[k] up to starts[k + 1]. */
typedef struct {
  const int64_t *ids, *starts;
  int64_t part_count;
} ow_routes;

/* Checks the sizes, and every id against their sum. */
OW_ROUTINE int ow_read_routes(ow_frame *ow_call, const int64_t *sizes, int64_t part_count,
                              const ow_tensor *ids, ow_routes *routes) {
  SCRATCH(int64_t, starts, part_count + 1);
  starts[0] = 0;
  for (int64_t k = 0; k < part_count; k++)
    if (sizes[k] < 0 || __builtin_add_overflow(starts[k], sizes[k], &starts[k + 1]))
      FAIL("sizes[%" PRId64 "] is %" PRId64 ", but must be from 0 to %" PRId64, k, sizes[k],
           INT64_MAX - starts[k]);
  *routes = (ow_routes){NULL, starts, part_count};
  return ow_read_ids(ow_call, "ids", ids, 0, starts[part_count], &routes->ids);
}

/* A binary search without branches, which random ids would mispredict. */
OW_INLINE int64_t ow_part_of(const ow_routes *routes, int64_t id) {
  int64_t part = 0;
  for (int64_t left = routes->part_count; left > 1; left -= left / 2)
    part += left / 2 & -(int64_t)(routes->starts[part + left / 2] <= id);
  return part;
}

typedef struct {
  ow_routes routes;
  const ow_tensor *parts;
  char *output;
  int64_t row_bytes;
} ow_parts_job;

OW_ROUTINE void ow_gather_parts_range(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                                      int64_t end) {
  const ow_parts_job job = *(const ow_parts_job *)shared;
  const char *rows[OW_ROUTED_AT_ONCE];
  for (; begin < end; begin += OW_ROUTED_AT_ONCE) {
    const int64_t count = ow_min_i64(OW_ROUTED_AT_ONCE, end - begin);
    for (int64_t i = 0; i < count; i++) {
      const int64_t id = job.routes.ids[begin + i], part = ow_part_of(&job.routes, id);
      rows[i] = (const char *)job.parts[part].data + (id - job.routes.starts[part]) * job.row_bytes;
      ow_prefetch_row(rows[i], job.row_bytes);
    }
    for (int64_t i = 0; i < count; i++)
      ow_copy_row(job.output + (begin + i) * job.row_bytes, rows[i], job.row_bytes);
  }
}

OW_ROUTINE int ow_gather_parts(ow_frame *ow_call, const ow_tensor *output, const ow_tensor *parts,
                               int64_t part_count, const ow_tensor *ids) {
  SCRATCH(int64_t, sizes, part_count);
  for (int64_t k = 0; k < part_count; k++) sizes[k] = parts[k].shape[0];
  ow_parts_job job = {.parts = parts, .output = output->data};
  job.row_bytes = ow_row_bytes(output, ids->rank);
  TRY(ow_read_routes(ow_call, sizes, part_count, ids, &job.routes));
  if (output->size)
    ow_call->services->parallel(ow_call, ow_gather_parts_range, &job, ids->size,
                                output->size / ids->size + 16);
  return OW_BODY_OK;
}

#endif
