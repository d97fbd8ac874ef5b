/* Copies the rows into buffers, runs the loop on those, and copies the state back. */
#include "sparse_join.h"

#include <stdalign.h>
#include <string.h>

#include "include/ow_loop.h"

#define LANES 16 /* of the widest vector */
#define BUFFER_BYTES 16384
#define SEEN_BITS 11
#define LEAST_COST 8 /* of the math of an element: below it, the copies take longer */

/* A row that is converted has a buffer for each of its types. */
static int64_t buffered_size(const ow_walk_operand *operand) {
  return operand->itemsize + (operand->is_staged ? operand->compute_size : 0);
}

int64_t ow_rows_per_join(const ow_walk *walk) {
  const int64_t n = walk->tile_n;
  if (walk->iteration.whole_rows || walk->iteration.scratch_rows) return 0;
  if (walk->tile_count != 1 || walk->tile_rows != 1 || n >= LANES) return 0;
  if (!walk->is_staged && walk->iteration.cost < LEAST_COST) return 0;
  int64_t bytes = 0;
  for (int k = 0; k < walk->operand_count; k++) {
    const ow_walk_operand *operand = &walk->operands[k];
    if (operand->is_per_row || operand->strides[walk->rank - 1] != operand->itemsize) return 0;
    bytes += n * buffered_size(operand);
  }
  return ow_smaller(OW_MOST_JOINED, BUFFER_BYTES / bytes / LANES * LANES);
}

typedef struct {
  char *joined, *table;
  int64_t stride, count;
  const int64_t *rows, *coming;
} row_copy;

/* Prefetches among the loads keep memory busy. In a burst of their own, they take twice as long. */
OW_INLINE void copy_rows_of(row_copy job, bool stores, int64_t bytes) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < job.count; i++) {
    char *const row = job.table + job.rows[i] * job.stride, *const copy = job.joined + i * bytes;
    if (!stores) ow_prefetch_row(job.table + job.coming[i] * job.stride, bytes);
    memcpy(stores ? row : copy, stores ? copy : row, (size_t)bytes);
  }
}

OW_INLINE void copy_rows(row_copy job, bool stores, int64_t bytes) {
  switch (bytes) {
    case 2: copy_rows_of(job, stores, 2); break;
    case 4: copy_rows_of(job, stores, 4); break;
    case 8: copy_rows_of(job, stores, 8); break;
    case 16: copy_rows_of(job, stores, 16); break;
    case 32: copy_rows_of(job, stores, 32); break;
    default: copy_rows_of(job, stores, bytes);
  }
}

/* `ids` are distinct, and both lists have room to be padded to whole vectors. */
static void update(ow_walker *walker, int64_t *ids, int64_t *positions, int64_t count,
                   const int64_t *coming_ids) {
  const ow_pass *pass = walker->pass;
  const ow_walk *walk = pass->walk;
  const int64_t n = walk->tile_n, padded = ow_divide_up(count, LANES) * LANES;
  for (int64_t i = count; i < padded; i++) ids[i] = ids[0], positions[i] = positions[0];

  alignas(OW_CACHE_LINE) char buffer[BUFFER_BYTES];
  ow_transfer copies[OW_MAX_OPERANDS];
  ow_block *block = &walker->block;
  char *next = buffer;
  for (int k = 0; k < walk->operand_count; k++) {
    const ow_walk_operand *operand = &walk->operands[k];
    char *const computed = next + (operand->is_staged ? padded * n * operand->itemsize : 0);
    copies[k] = (ow_transfer){1, padded * n, next, 0, operand->itemsize, computed, 0};
    next += padded * n * buffered_size(operand);
    block->data[k] = computed;
    block->step[k] = 0;
    if (!operand->is_read) continue;
    const row_copy job = {copies[k].stored, pass->data[operand->slot], operand->id_stride, padded,
                          operand->is_state ? ids : positions,
                          operand->is_state ? coming_ids : positions};
    copy_rows(job, false, n * operand->itemsize);
    if (operand->is_staged) operand->stager.load(&copies[k]);
  }
  block->rows = 1;
  block->n = padded * n;
  block->ids = block->positions = NULL;
  ow_visit_block(walker);
  for (int k = 0; k < walk->operand_count && !pass->is_precheck; k++) {
    const ow_walk_operand *operand = &walk->operands[k];
    if (!operand->is_written) continue;
    if (operand->is_staged) operand->stager.store(&copies[k]);
    const row_copy job = {copies[k].stored, pass->data[operand->slot], operand->id_stride, count,
                          ids, NULL};
    copy_rows(job, true, n * operand->itemsize);
  }
}

int64_t ow_update_joined(ow_walker *walker, int64_t *ids, int64_t *positions, int64_t count) {
  uint8_t is_seen[1 << SEEN_BITS] = {0};
  int64_t first_ids[OW_MOST_JOINED], first_positions[OW_MOST_JOINED], firsts = 0, others = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t id = ids[i], position = positions[i];
    uint8_t *const mark = &is_seen[(uint32_t)id * OW_FIBONACCI >> (32 - SEEN_BITS)];
    if (__builtin_expect(*mark, 0)) {
      ids[others] = id, positions[others++] = position;
    } else {
      first_ids[firsts] = id, first_positions[firsts++] = position;
      *mark = 1;
    }
  }
  update(walker, first_ids, first_positions, firsts, ids + count);
  return others;
}
