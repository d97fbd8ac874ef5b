/* The sparse driver. Rows are split into one part per thread. Whoever takes a part scans all the
 * ids and applies those in it, so repeats of an id apply in order, with no lock. */
#include <string.h>

#include "sparse_join.h"

#define LOOKAHEAD OW_MOST_JOINED
#define BATCH (512 + LOOKAHEAD)
#define GROUP 16 /* ids between two bursts of prefetches */
#define PREFETCH_DISTANCE 8
#define PREFETCH_BYTES 256

_Static_assert(GROUP <= LOOKAHEAD && OW_LOOKAHEAD <= LOOKAHEAD, "bursts and loops read ahead");

/* The ids of one part that have been found and not yet applied. */
typedef struct {
  int64_t scanned, count;
  int64_t ids[BATCH + LOOKAHEAD], positions[BATCH + LOOKAHEAD];
} batch;

/* A row is in the part if the hash of its cache line is within [first, first + span]. So parts
 * seldom write to one line, and runs of popular ids are spread over all of them. */
typedef struct {
  uintptr_t origin, stride;
  uint32_t first, span;
} part;

int64_t ow_find_bad_id(const ow_walk *walk, char *const *data) {
  const char *ids = data[walk->ids_slot];
  if (walk->routines->ids_in_range(ids, walk->ids_dtype, walk->id_count, walk->row_count))
    return -1;
  for (int64_t position = 0; position < walk->id_count; position++)
    if ((uint64_t)ow_id_at(ids, walk->ids_dtype, position) >= (uint64_t)walk->row_count)
      return position;
  return -1;
}

static part describe_part(const ow_pass *pass, int64_t number) {
  const ow_walk_operand *state = pass->walk->operands;
  while (!state->is_state) state++;
  const uint64_t first = ((uint64_t)number << 32) / (uint64_t)pass->threads;
  const uint64_t next = ((uint64_t)(number + 1) << 32) / (uint64_t)pass->threads;
  return (part){(uintptr_t)pass->data[state->slot], (uintptr_t)state->id_stride, (uint32_t)first,
                (uint32_t)(next - first - 1)};
}

/* Scans until the batch is full or the ids run out. A branch here would be mispredicted half of
 * the time, so every id is stored, and kept by advancing the count. */
static void fill(batch *found, const ow_pass *pass, part mine) {
  const ow_walk *walk = pass->walk;
  const char *ids = pass->data[walk->ids_slot];
  const ow_dtype dtype = walk->ids_dtype;
  const int64_t id_count = walk->id_count;
  const uint64_t row_count = (uint64_t)walk->row_count;
  int64_t count = found->count, position = found->scanned;
  for (; position < id_count && count < BATCH; position++) {
    const int64_t id = ow_id_at(ids, dtype, position);
    const uintptr_t line = (mine.origin + (uintptr_t)id * mine.stride) / OW_CACHE_LINE;
    found->ids[count] = id;
    found->positions[count] = position;
    /* The range is checked again because another thread may be writing to the ids. */
    count += ((uint32_t)line * OW_FIBONACCI - mine.first <= mine.span) & ((uint64_t)id < row_count);
  }
  found->count = count;
  found->scanned = position;
}

static char *row_of(const ow_pass *pass, int k, const batch *found, int64_t i) {
  const ow_walk_operand *operand = &pass->walk->operands[k];
  const int64_t row = operand->is_state ? found->ids[i] : found->positions[i];
  return pass->data[operand->slot] + row * operand->id_stride;
}

static void prefetch(const char *address) {
  __builtin_prefetch(address);
  __asm__ volatile(""); /* or gcc deletes, as having no effect, a function that only prefetches */
}

/* A miss in the TLB holds up even a prefetch. Only in a tight burst like this one are enough of
 * them in flight at once; spread among the math of wide rows, they took half as long again. */
static void prefetch_row_starts(const ow_pass *pass, const batch *found, int64_t begin) {
  for (int k = 0; k < pass->walk->operand_count; k++) {
    if (!pass->walk->operands[k].is_state) continue;
    for (int64_t i = begin; i < begin + GROUP; i++) prefetch(row_of(pass, k, found, i));
  }
}

/* The hardware follows a row that is long, once it has been started. */
static void prefetch_row_rest(const ow_pass *pass, const batch *found, int64_t i) {
  const ow_walk *walk = pass->walk;
  const int along = walk->rank - 1;
  for (int k = 0; k < walk->operand_count; k++) {
    const ow_walk_operand *operand = &walk->operands[k];
    if (!operand->is_state || operand->is_per_row) continue;
    const char *row = row_of(pass, k, found, i);
    const int64_t bytes = ow_smaller(walk->shape[along] * operand->strides[along], PREFETCH_BYTES);
    const int64_t next_line = OW_CACHE_LINE - (int64_t)((uintptr_t)row % OW_CACHE_LINE);
    for (int64_t at = next_line; at < bytes; at += OW_CACHE_LINE) prefetch(row + at);
  }
}

static void apply_through_walker(ow_walker *walker, const batch *found, int64_t begin,
                                 int64_t end) {
  const ow_pass *pass = walker->pass;
  char *origins[OW_MAX_OPERANDS];
  for (int64_t i = begin; i < end; i++) {
    prefetch_row_rest(pass, found, i + PREFETCH_DISTANCE);
    for (int k = 0; k < pass->walk->operand_count; k++) origins[k] = row_of(pass, k, found, i);
    ow_walk_tiles(walker, origins, 0, pass->walk->tile_count);
  }
}

static void apply_in_place(ow_walker *walker, const batch *found, int64_t begin, int64_t end) {
  const ow_walk *walk = walker->pass->walk;
  ow_block *block = &walker->block;
  block->rows = end - begin;
  block->n = walk->tile_n;
  block->ids = found->ids + begin;
  block->positions = found->positions + begin;
  for (int k = 0; k < walk->operand_count; k++) {
    block->data[k] = walker->pass->data[walk->operands[k].slot];
    block->step[k] = walk->operands[k].id_stride;
  }
  ow_visit_block(walker);
}

static void apply_row_by_row(ow_walker *walker, const batch *found, int64_t first, int64_t last) {
  const ow_walk *walk = walker->pass->walk;
  const bool in_place = walk->tile_count == 1 && walk->tile_rows == 1 && !walk->is_staged;
  if (in_place && walk->tile_n == 1) { /* that loop is tight enough by itself */
    apply_in_place(walker, found, first, last);
    return;
  }
  for (int64_t begin = first; begin < last; begin += GROUP) {
    const int64_t end = ow_smaller(begin + GROUP, last);
    prefetch_row_starts(walker->pass, found, end);
    (in_place ? apply_in_place : apply_through_walker)(walker, found, begin, end);
  }
}

static void apply(ow_walker *walker, batch *found, int64_t count) {
  const int64_t most = ow_rows_per_join(walker->pass->walk);
  int64_t begin = 0;
  for (bool is_worthwhile = most > 0; is_worthwhile && begin < count;) {
    const int64_t rows = ow_smaller(most, count - begin);
    const int64_t left =
        ow_update_joined(walker, found->ids + begin, found->positions + begin, rows);
    if (left) apply_row_by_row(walker, found, begin, begin + left);
    begin += rows;
    is_worthwhile = left * 8 <= rows || walker->pass->walk->is_staged; /* unless ids repeat often */
  }
  if (begin < count) apply_row_by_row(walker, found, begin, count);
}

static void apply_part(ow_walker *walker, part mine) {
  batch found;
  found.scanned = found.count = 0;
  /* The end of a full batch is only prefetched from, and starts the next one. */
  for (fill(&found, walker->pass, mine); found.count == BATCH; fill(&found, walker->pass, mine)) {
    const int64_t applied = BATCH - LOOKAHEAD;
    apply(walker, &found, applied);
    memcpy(found.ids, found.ids + applied, LOOKAHEAD * sizeof *found.ids);
    memcpy(found.positions, found.positions + applied, LOOKAHEAD * sizeof *found.positions);
    found.count = LOOKAHEAD;
  }
  if (found.count == 0) return;
  for (int64_t i = found.count; i < found.count + LOOKAHEAD; i++) {
    found.ids[i] = found.ids[found.count - 1];
    found.positions[i] = found.positions[found.count - 1];
  }
  apply(walker, &found, found.count);
}

static void sparse_task(void *pass, int thread, int64_t number, int64_t end) {
  ow_walker walker;
  ow_start_walker(&walker, pass, thread);
  for (; number < end; number++) apply_part(&walker, describe_part(pass, number));
}

void ow_sparse_pass(ow_pass *pass) { ow_parallel(pass->threads, pass->threads, sparse_task, pass); }
