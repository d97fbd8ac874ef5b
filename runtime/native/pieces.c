/* Chooses the pieces, fills the buffers before each, and stores or sums what it leaves in them. */
#include "pieces.h"

#include <math.h>

#include "copy.h"

#define PIECE_BYTES (2 << 20) /* of all the buffers: they stay in the caches */
#define MOST_BYTES (32 << 20) /* where that is too little work to share out */
#define FEW_POSITIONS 16
#define ENOUGH_LANES 256 /* for the threads and vectors, so that one position may be a piece */

#define FOR_EACH_PART(part, pieces)                                                    \
  for (ow_part *part = (pieces)->parts; part < (pieces)->parts + (pieces)->part_count; \
       part++)                                                                         \
    if (part->data)

int ow_piece_shape(const ow_pieces *self, const ow_part *part, int64_t *shape) {
  for (int axis = 0; axis < self->rank; axis++) shape[axis] = part->is_shared ? 1 : self->box[axis];
  for (int axis = 0; axis < part->rank; axis++) shape[self->rank + axis] = part->shape[axis];
  return self->rank + part->rank;
}

static bool needs_totals(const ow_pieces *self, const ow_part *part) {
  for (int axis = 0; part->role == OW_OUTPUT && axis < self->rank; axis++)
    if (part->strides[axis] == 0 && self->box[axis] < self->shape[axis]) return true;
  return false;
}

/* The bytes of the buffer that a part needs with this box, or -1 for none. */
static double measure(const ow_pieces *self, ow_part *part) {
  int64_t shape[OW_MAX_RANK];
  const double itemsize = (double)ow_itemsize(part->dtype);
  double count = 1;
  bool is_dense = ow_compute_dtype(part->dtype) == part->dtype, repeats = false;
  for (int axis = ow_piece_shape(self, part, shape) - 1; axis >= 0; axis--) {
    if (shape[axis] == 1) continue;
    is_dense &= (double)part->strides[axis] == count * itemsize;
    repeats |= part->strides[axis] == 0;
    count *= (double)shape[axis];
  }
  part->is_summed =
      part->role == OW_OUTPUT && part->size > 0 && (repeats || needs_totals(self, part));
  const bool is_buffered = part->is_summed || (self->is_dense && !is_dense && count > 0);
  return is_buffered ? count * (double)ow_itemsize(ow_compute_dtype(part->dtype)) : -1;
}

/* The bytes of the buffers that grow with the box. */
static double buffered_bytes(const ow_pieces *self) {
  double total = 0;
  FOR_EACH_PART(part, self) {
    const double bytes = part->is_shared ? 0 : measure(self, part);
    if (bytes > 0) total += bytes;
  }
  return total;
}

/* Each piece may read or add to all of the shared tensors, so it is no smaller than they are. */
static double budget_for(const ow_pieces *self, double position_bytes) {
  double shared = 0;
  FOR_EACH_PART(part, self)
    if (part->is_shared) shared += (double)part->size * (double)ow_itemsize(part->dtype);
  const int64_t positions = ow_divide_up(ENOUGH_LANES, ow_larger(1, self->lanes));
  const double few = (double)ow_smaller(positions, FEW_POSITIONS) * position_bytes;
  return fmax(fmax(PIECE_BYTES, shared), fmin(few, MOST_BYTES));
}

/* Grows the box from the last axis outwards, as far as `budget` allows. Returns the axis it cuts. */
static int grow(ow_pieces *self, double budget) {
  for (int axis = self->rank - 1; axis >= 0; axis--) {
    const int64_t least = self->box[axis];
    self->box[axis] = self->shape[axis];
    const double bytes = buffered_bytes(self);
    if (bytes <= budget) continue;
    self->box[axis] = ow_larger(least, (int64_t)(budget / bytes * (double)self->shape[axis]));
    return axis;
  }
  return -1;
}

/* Whether each sum's share of a piece stays contiguous if the box grows along an outer axis. */
static bool may_deepen(const ow_pieces *self, int outer, int cut) {
  FOR_EACH_PART(part, self)
    for (int axis = outer + 1; axis <= cut; axis++)
      if (part->is_summed && part->strides[outer] != 0 && part->strides[axis] != 0) return false;
  return true;
}

/* A sum along an outer axis visits its totals less often, or never, if each piece has several
 * positions of that axis. */
static void deepen(ow_pieces *self, double budget) {
  const int cut = grow(self, budget / FEW_POSITIONS);
  int64_t depth = ow_smaller(FEW_POSITIONS, (int64_t)(budget / buffered_bytes(self)));
  for (int axis = cut - 1; axis >= 0 && depth > 1; axis--)
    if (may_deepen(self, axis, cut)) depth /= self->box[axis] = ow_smaller(depth, self->shape[axis]);
}

static void choose_box(ow_pieces *self) {
  for (int axis = 0; axis < self->rank; axis++) self->box[axis] = self->shape[axis];
  if (self->is_whole || buffered_bytes(self) <= PIECE_BYTES) return;
  for (int axis = 0; axis < self->rank; axis++) self->box[axis] = 1;
  const double budget = budget_for(self, buffered_bytes(self));
  if (!self->is_dense) deepen(self, budget); /* a dense visitor would need more copies */
  grow(self, budget);
}

static size_t totals_bytes(const ow_part *part) { return (size_t)part->size * sizeof(double); }

static bool take_buffers(const ow_pieces *self) {
  FOR_EACH_PART(part, self) {
    const double bytes = measure(self, part);
    if (bytes < 0) continue;
    if (bytes >= (double)INT64_MAX) return false;
    part->buffer_bytes = (size_t)bytes;
    part->buffer = ow_take_buffer(part->buffer_bytes);
    if (!part->buffer) return false;
    if (!part->is_summed || !needs_totals(self, part)) continue;
    part->totals = ow_take_buffer(totals_bytes(part));
    if (!part->totals) return false;
  }
  return true;
}

static char *locate(const ow_pieces *self, const ow_part *part, const int64_t *start) {
  char *stored = part->data;
  for (int axis = 0; axis < self->rank; axis++) stored += start[axis] * part->strides[axis];
  return stored;
}

static void transfer(const ow_pieces *self, const ow_part *part, char *stored, bool stores) {
  int64_t shape[OW_MAX_RANK];
  const int rank = ow_piece_shape(self, part, shape);
  const ow_staging staging = {self->isa, part->dtype, rank, shape, part->strides, NULL};
  ow_stage_tensor(&staging, stored, part->buffer, stores);
}

/* Pieces differ in shape only along their first axis, so a smaller is the start of a larger. */
static void load(const ow_pieces *self, ow_part *part, char *stored) {
  if (part->loaded == stored && part->loaded_positions >= self->positions) return;
  transfer(self, part, stored, false);
  part->loaded = stored;
  part->loaded_positions = self->positions;
}

/* Only the last piece that adds to an element rounds it. */
static bool add_up(const ow_pieces *self, const ow_part *part, const int64_t *start) {
  int64_t shape[OW_MAX_RANK];
  ow_tensor terms = {part->buffer, shape, ow_piece_shape(self, part, shape), 1,
                     ow_compute_dtype(part->dtype)};
  uint64_t axes = 0;
  bool is_first = true, is_last = true;
  for (int axis = 0; axis < terms.rank; axis++) {
    terms.size *= shape[axis];
    if (part->strides[axis] != 0) continue;
    axes |= (uint64_t)1 << axis;
    if (axis >= self->rank) continue;
    is_first &= start[axis] == 0;
    is_last &= start[axis] + self->box[axis] == self->shape[axis];
  }
  char *stored = locate(self, part, start);
  const int64_t offset = (stored - part->data) / ow_itemsize(part->dtype);
  double *totals = part->totals ? part->totals + offset : NULL;
  return ow_sum(ow_isa_routines(self->isa)->reducers, &terms, axes, is_first ? NULL : totals,
                is_last ? (void *)stored : totals, is_last ? part->dtype : OW_FLOAT64);
}

static ow_status run_piece(ow_pieces *self, const int64_t *start, ow_visitor visit, void *context) {
  FOR_EACH_PART(part, self) {
    char *stored = locate(self, part, start);
    part->piece = part->buffer ? part->buffer : stored;
    if (part->buffer && part->role != OW_OUTPUT) load(self, part, stored);
  }
  const ow_status status = visit(self, context);
  if (status != OW_OK) return status;
  FOR_EACH_PART(part, self) {
    if (!part->buffer || part->role == OW_INPUT) continue;
    if (!part->is_summed) transfer(self, part, locate(self, part, start), true);
    else if (!add_up(self, part, start)) return OW_NO_MEMORY;
  }
  return OW_OK;
}

static ow_status run_each_piece(ow_pieces *self, ow_visitor visit, void *context) {
  int64_t start[OW_MAX_RANK], step[OW_MAX_RANK];
  for (int axis = 0; axis < self->rank; axis++) start[axis] = 0, step[axis] = self->box[axis];
  for (;;) {
    self->positions = 1;
    for (int axis = 0; axis < self->rank; axis++)
      self->positions *= self->box[axis] = ow_smaller(step[axis], self->shape[axis] - start[axis]);
    const ow_status status = run_piece(self, start, visit, context);
    int axis = self->rank - 1;
    for (; axis >= 0 && (start[axis] += self->box[axis]) == self->shape[axis]; axis--)
      start[axis] = 0;
    if (status != OW_OK || axis < 0) return status;
  }
}

ow_status ow_run_pieces(ow_pieces *self, ow_visitor visit, void *context) {
  int64_t box[OW_MAX_RANK];
  self->box = box;
  choose_box(self);
  const ow_status status = take_buffers(self) ? run_each_piece(self, visit, context) : OW_NO_MEMORY;
  FOR_EACH_PART(part, self) {
    if (part->buffer) ow_release_buffer(part->buffer, part->buffer_bytes);
    if (part->totals) ow_release_buffer(part->totals, totals_bytes(part));
  }
  self->box = NULL;
  return status;
}
