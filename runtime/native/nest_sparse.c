/* The sparse form of a nest. The rows that the ids name are copied out, updated in rounds, and
 * copied back only if no round failed. Round r applies the r-th occurrence of each id. The rows
 * that occur most often go first, so each round is a dense update of the first so many. */
#include <string.h>

#include "copy.h"
#include "nest.h"

#define FIBONACCI 0x9e3779b97f4a7c15u

typedef struct {
  int64_t *rows;      /* the ids, each once */
  int64_t *sizes;     /* how many of those each round updates, and then 0 */
  int64_t *positions; /* round by round, the position of the id that updates each row */
} schedule;

/* For the position of one id. */
typedef struct {
  int64_t id;
  int64_t first; /* where the id first occurs */
  int64_t round;
  int64_t count, row; /* there: how often it occurs, and its place in `rows` */
} occurrence;

/* `table` is a zeroed hash table of 2^bits entries. It holds first positions, plus 1. */
static void count_occurrences(occurrence *found, int64_t count, int64_t *table, int bits,
                              int64_t *sizes) {
  const uint64_t mask = ((uint64_t)1 << bits) - 1;
  for (int64_t position = 0; position < count; position++) {
    occurrence *here = &found[position];
    uint64_t entry = (uint64_t)here->id * FIBONACCI >> (64 - bits);
    while (table[entry] && found[table[entry] - 1].id != here->id) entry = (entry + 1) & mask;
    if (!table[entry]) table[entry] = position + 1;
    here->first = table[entry] - 1;
    here->round = found[here->first].count++;
    sizes[here->round]++;
  }
}

/* A counting sort: the ids that occur c times follow the sizes[c] that occur more often. */
static void sort_occurrences(occurrence *found, int64_t count, int64_t *next, const schedule *plan) {
  memcpy(next, plan->sizes, (size_t)(count + 1) * sizeof *next);
  for (occurrence *here = found; here < found + count; here++)
    if (here->round == 0) plan->rows[here->row = next[here->count]++] = here->id;
  next[0] = 0; /* from here on, where each round starts */
  for (int64_t round = 0; plan->sizes[round]; round++)
    next[round + 1] = next[round] + plan->sizes[round];
  for (int64_t position = 0; position < count; position++) {
    const occurrence *here = &found[position];
    plan->positions[next[here->round] + found[here->first].row] = position;
  }
}

static ow_status make_schedule(const ow_nest_call *self, const schedule *plan) {
  const ow_call *call = self->call;
  const int64_t count = self->leading[0];
  int bits = 1;
  while ((int64_t)1 << bits < 2 * count) bits++;
  const size_t table_bytes = sizeof(int64_t) << bits;
  const size_t bytes = table_bytes + (size_t)count * sizeof(occurrence);
  int64_t *table = ow_take_buffer(bytes);
  if (!table) return OW_NO_MEMORY;
  occurrence *found = (occurrence *)((char *)table + table_bytes);
  const ow_slot *state = call->slots, *ids = &call->slots[call->nest->ids_slot];
  while (state->role != OW_STATE) state++;
  int64_t position = 0;
  for (; position < count; position++) { /* each is read once: another thread may be writing */
    const int64_t id = ow_id_at(self->data[call->nest->ids_slot], (ow_dtype)ids->dtype, position);
    if (id < 0 || id >= state->shape[0]) break;
    found[position] = (occurrence){.id = id};
  }
  if (position == count) {
    memset(plan->sizes, 0, (size_t)(count + 1) * sizeof *plan->sizes);
    count_occurrences(found, count, memset(table, 0, table_bytes), bits, plan->sizes);
    sort_occurrences(found, count, table, plan);
  }
  ow_release_buffer(table, bytes);
  self->error->position = position;
  return position == count ? OW_OK : OW_ID_OUT_OF_RANGE;
}

/* The rows of one operand, contiguous and in the order of the schedule. */
typedef struct {
  ow_staging staging;
  char *data; /* NULL for an operand without rows */
  size_t bytes;
  int64_t shape[OW_MAX_RANK], strides[OW_MAX_RANK];
} gathered;

static bool gather(const ow_nest_call *self, const schedule *plan, const ow_part *part,
                   gathered *rows) {
  const int leading_rank = self->call->nest->leading.scalar_count, rank = leading_rank + part->rank;
  const bool is_state = part->role == OW_STATE;
  int64_t bytes = ow_itemsize(part->dtype);
  for (int axis = rank - 1; axis >= 0; axis--) {
    int64_t *size = &rows->shape[axis];
    *size = axis < leading_rank ? self->leading[axis] : part->shape[axis - leading_rank];
    if (axis == 0 && is_state) *size = plan->sizes[0];
    rows->strides[axis] = bytes;
    if (__builtin_mul_overflow(bytes, *size, &bytes)) return false;
  }
  /* 16-bit floats move as they are stored, so that each round rounds them as a call would. */
  const ow_dtype dtype = ow_itemsize(part->dtype) == 2 ? OW_UINT16 : part->dtype;
  const int64_t *from = is_state ? plan->rows : plan->positions;
  rows->staging = (ow_staging){self->call->isa, dtype, rank, rows->shape, part->strides, from};
  rows->data = ow_take_buffer(rows->bytes = (size_t)bytes);
  if (rows->data && bytes) ow_stage_tensor(&rows->staging, part->data, rows->data, false);
  return rows->data;
}

static ow_status run_rounds(const ow_nest_call *self, const schedule *plan, const gathered *rows) {
  const ow_nest *nest = self->call->nest;
  ow_part parts[nest->operand_count];
  int64_t leading[OW_MAX_RANK];
  memcpy(leading, self->leading, (size_t)nest->leading.scalar_count * sizeof *leading);
  const ow_nest_call dense = {self->call, self->data, self->error, leading, parts};
  ow_status status = OW_OK;
  for (int64_t round = 0, done = 0; status == OW_OK && plan->sizes[round]; round++) {
    for (int k = 0; k < nest->operand_count; k++) {
      parts[k] = self->parts[k];
      if (!rows[k].data) continue;
      parts[k].data = rows[k].data + (parts[k].role == OW_STATE ? 0 : done * rows[k].strides[0]);
      parts[k].strides = rows[k].strides;
    }
    done += leading[0] = plan->sizes[round];
    status = ow_run_dense_nest(&dense);
  }
  return status;
}

static ow_status update_rows(const ow_nest_call *self, const schedule *plan) {
  const int count = self->call->nest->operand_count;
  gathered rows[count];
  bool has_memory = true;
  for (int k = 0; k < count; k++) {
    const ow_part *part = &self->parts[k];
    rows[k].data = NULL;
    if (has_memory && part->data && !part->is_shared) has_memory = gather(self, plan, part, &rows[k]);
  }
  const ow_status status = has_memory ? run_rounds(self, plan, rows) : OW_NO_MEMORY;
  for (int k = 0; k < count; k++) {
    if (!rows[k].data) continue;
    if (status == OW_OK && self->parts[k].role == OW_STATE && rows[k].bytes)
      ow_stage_tensor(&rows[k].staging, self->parts[k].data, rows[k].data, true);
    ow_release_buffer(rows[k].data, rows[k].bytes);
  }
  return status;
}

ow_status ow_run_sparse_nest(const ow_nest_call *self) {
  const int64_t count = self->leading[0];
  if (count == 0) return OW_OK;
  const size_t bytes = (size_t)(3 * count + 1) * sizeof(int64_t);
  int64_t *memory = ow_take_buffer(bytes);
  if (!memory) return OW_NO_MEMORY;
  const schedule plan = {.rows = memory, .positions = memory + count, .sizes = memory + 2 * count};
  ow_status status = make_schedule(self, &plan);
  if (status == OW_OK) status = update_rows(self, &plan);
  ow_release_buffer(memory, bytes);
  return status;
}
