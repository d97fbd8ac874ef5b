/* Reduces a contiguous tensor over any axes.
 *
 * A pass sees its input as [outer, n, inner], cuts n into parts, and reduces each part to 64-bit
 * partial results. Further passes reduce those. The cuts depend on the shape alone, so the bits do
 * not depend on the threads, and no running sum is ever long. */
#include "reduce.h"

#include "include/ow_body.h"
#include "pool.h"

#define TILE 1024      /* partial results that a thread holds at once */
#define STAGE 4096     /* terms that are widened at once, and the length of a part of a row */
#define PART_ROWS 128  /* the length of a part of a column */
#define MERGED_ROWS 32 /* narrow rows that are taken as one, so that vectors are full */

typedef struct {
  const ow_reducer *reducers;
  ow_reduction reduction;
  ow_partial identity;
  int64_t divisor; /* in the last pass of a mean, else 1 */
  ow_dtype from_dtype, to_dtype;
  const char *from;
  char *to;
  const double *carried; /* earlier sums, which the results gain, or NULL */
  int64_t outer, n, inner;
  int64_t merged, part_length, parts, tiles;
} pass;

static void fill(ow_partial *partials, int64_t count, ow_partial value) {
  for (int64_t i = 0; i < count; i++) partials[i] = value;
}

/* Writes the results from `position` on. A mean of no integers is 0. */
static void store(const pass *self, ow_partial *partials, int64_t position, int64_t count) {
  const ow_reducer *reducer = &self->reducers[self->to_dtype];
  const int64_t divisor = self->divisor;
  if (self->carried)
    self->reducers[OW_FLOAT64].folds[OW_SUM].columns(partials, self->carried + position, 1, count, 0);
  if (reducer->partial_dtype == OW_FLOAT64 && divisor != 1)
    for (int64_t i = 0; i < count; i++) partials[i].real /= (double)divisor;
  if (reducer->partial_dtype == OW_INT64 && divisor > 1)
    for (int64_t i = 0; i < count; i++) partials[i].integer /= divisor;
  if (reducer->partial_dtype == OW_UINT64 && divisor > 1)
    for (int64_t i = 0; i < count; i++) partials[i].natural /= (uint64_t)divisor;
  reducer->narrow(self->to + position * ow_itemsize(self->to_dtype), partials, count);
}

/* An item is a part of a row. Short rows are taken many at a time. */
static void reduce_rows(void *context, int thread OW_UNUSED, int64_t item, int64_t end) {
  const pass *self = context;
  const ow_reducer *reducer = &self->reducers[self->from_dtype];
  const int64_t batch = self->parts == 1 ? ow_smaller(TILE, STAGE / self->n) : 1;
  ow_partial partials[TILE], staged[STAGE];
  for (; item < end; item += batch) {
    const int64_t row = item / self->parts, first = item % self->parts * STAGE;
    const int64_t rows = ow_smaller(batch, end - item), n = ow_smaller(STAGE, self->n - first);
    const void *terms = self->from + (row * self->n + first) * ow_itemsize(self->from_dtype);
    if (reducer->widen) reducer->widen(staged, terms, rows * n);
    reducer->folds[self->reduction].rows(partials, reducer->widen ? staged : terms, rows, n);
    store(self, partials, item, rows);
  }
}

static void add_columns(const pass *self, ow_partial *partials, int64_t offset, int64_t rows,
                        int64_t n, int64_t pitch) {
  const ow_reducer *reducer = &self->reducers[self->from_dtype];
  const ow_fold *fold = &reducer->folds[self->reduction];
  const int64_t itemsize = ow_itemsize(self->from_dtype);
  const char *stored = self->from + offset * itemsize;
  if (!reducer->widen) {
    fold->columns(partials, stored, rows, n, pitch);
    return;
  }
  ow_partial staged[STAGE];
  const int64_t term_size = reducer->partial_dtype == OW_FLOAT64 ? sizeof(float) : sizeof(int64_t);
  for (int64_t first = 0; first < rows; first += STAGE / TILE) {
    const int64_t count = ow_smaller(STAGE / TILE, rows - first);
    for (int64_t r = 0; r < count; r++, stored += pitch * itemsize)
      reducer->widen((char *)staged + r * n * term_size, stored, n);
    fold->columns(partials, staged, count, n, n);
  }
}

static void add_narrow_columns(const pass *self, ow_partial *partials, int64_t offset,
                               int64_t rows) {
  const int64_t inner = self->inner, width = MERGED_ROWS * inner, whole = rows / MERGED_ROWS;
  ow_partial lanes[TILE];
  fill(lanes, width, self->identity);
  add_columns(self, lanes, offset, whole, width, width);
  add_columns(self, lanes, offset + whole * width, 1, rows % MERGED_ROWS * inner, 0);
  const ow_reducer *wide = &self->reducers[self->reducers[self->from_dtype].partial_dtype];
  wide->folds[self->reduction].columns(partials, lanes, MERGED_ROWS, inner, inner);
}

/* An item is a part of up to TILE columns. */
static void reduce_columns(void *context, int thread OW_UNUSED, int64_t item, int64_t end) {
  const pass *self = context;
  ow_partial partials[TILE];
  for (; item < end; item++) {
    const int64_t part = item / self->tiles, column = item % self->tiles * TILE;
    const int64_t first = part % self->parts * self->part_length;
    const int64_t rows = ow_smaller(self->part_length, self->n - first);
    const int64_t width = ow_smaller(TILE, self->inner - column);
    const int64_t offset = (part / self->parts * self->n + first) * self->inner + column;
    fill(partials, width, self->identity);
    if (self->merged > 1) add_narrow_columns(self, partials, offset, rows);
    else add_columns(self, partials, offset, rows, width, self->inner);
    store(self, partials, part * self->inner + column, width);
  }
}

typedef struct {
  int rank;
  int64_t sizes[OW_MAX_RANK];
  bool is_reduced[OW_MAX_RANK];
} layout;

/* Drops axes of size 1, and joins neighbours that are both kept or both reduced. */
static void coalesce(layout *axes) {
  int rank = 0;
  for (int axis = 0; axis < axes->rank; axis++) {
    if (axes->sizes[axis] == 1) continue;
    if (rank > 0 && axes->is_reduced[rank - 1] == axes->is_reduced[axis]) {
      axes->sizes[rank - 1] *= axes->sizes[axis];
    } else {
      axes->sizes[rank] = axes->sizes[axis];
      axes->is_reduced[rank++] = axes->is_reduced[axis];
    }
  }
  axes->rank = rank;
}

/* Takes the longest reduced axis, which leaves the fewest partial results, and shortens it. */
static void plan(pass *self, layout *axes) {
  coalesce(axes);
  int longest = -1; /* if there is none, each term is a result */
  self->n = self->outer = self->inner = 1;
  for (int axis = 0; axis < axes->rank; axis++)
    if (axes->is_reduced[axis] && axes->sizes[axis] > self->n)
      self->n = axes->sizes[longest = axis];
  for (int axis = 0; axis < longest; axis++) self->outer *= axes->sizes[axis];
  for (int axis = longest + 1; axis < axes->rank; axis++) self->inner *= axes->sizes[axis];
  const bool is_narrow = self->inner < TILE / MERGED_ROWS && self->n >= 8 * MERGED_ROWS;
  self->merged = is_narrow ? MERGED_ROWS : 1;
  self->part_length = self->inner == 1 ? STAGE : PART_ROWS * self->merged;
  self->tiles = ow_divide_up(self->inner, TILE);
  self->parts = ow_divide_up(self->n, self->part_length);
  if (longest >= 0) axes->sizes[longest] = self->parts;
}

static void run(pass *self) {
  const int64_t items = self->outer * self->parts * self->tiles;
  const double work = (double)(self->outer * self->n * self->inner) * (OW_WORK_PER_ACCESS + 1);
  const ow_task task = self->inner == 1 ? reduce_rows : reduce_columns;
  ow_parallel(ow_threads_for(items, work), items, task, self);
}

static ow_partial identity_of(const ow_reducer *reducer, ow_reduction reduction) {
  if (reduction == OW_MAX) return reducer->lowest;
  if (reduction == OW_MIN) return reducer->highest;
  const int value = reduction == OW_PROD;
  return reducer->partial_dtype == OW_FLOAT64 ? (ow_partial){.real = value}
                                              : (ow_partial){.integer = value};
}

static void reduce_nothing(pass *self, int64_t kept) {
  self->divisor = self->reduction != OW_MEAN;
  ow_partial partials[TILE];
  for (int64_t position = 0; position < kept; position += TILE) {
    const int64_t count = ow_smaller(TILE, kept - position);
    fill(partials, count, self->identity);
    store(self, partials, position, count);
  }
}

static int64_t count_kept(const ow_tensor *input, uint64_t axes) {
  int64_t kept = 1;
  for (int axis = 0; axis < input->rank; axis++)
    if (!(axes >> axis & 1)) kept *= input->shape[axis];
  return kept;
}

/* `last` says what the last pass does with its results. False when memory has run out. */
static bool run_passes(pass last, const ow_tensor *input, uint64_t axes) {
  const ow_reducer *reducer = &last.reducers[input->dtype];
  const int64_t kept = count_kept(input, axes);
  last.identity = identity_of(reducer, last.reduction);
  if (input->size == 0) {
    reduce_nothing(&last, kept);
    return true;
  }
  layout remaining;
  remaining.rank = (int)input->rank;
  for (int axis = 0; axis < remaining.rank; axis++) {
    remaining.sizes[axis] = input->shape[axis];
    remaining.is_reduced[axis] = axes >> axis & 1;
  }
  char *partials = NULL;
  size_t bytes = 0;
  for (;;) {
    pass self = last;
    self.from = partials ? partials : input->data;
    self.from_dtype = partials ? reducer->partial_dtype : input->dtype;
    plan(&self, &remaining);
    const int64_t results = self.outer * self.parts * self.inner;
    const bool is_last = results == kept;
    self.divisor = is_last && self.reduction == OW_MEAN ? input->size / kept : 1;
    if (!is_last) {
      self.carried = NULL;
      self.to = ow_take_buffer((size_t)results * sizeof(ow_partial));
      self.to_dtype = reducer->partial_dtype;
    }
    if (self.to) run(&self);
    if (partials) ow_release_buffer(partials, bytes);
    if (is_last || !self.to) return is_last;
    partials = self.to;
    bytes = (size_t)results * sizeof(ow_partial);
  }
}

bool ow_sum(const ow_reducer *reducers, const ow_tensor *terms, uint64_t axes,
            const double *carried, void *to, ow_dtype to_dtype) {
  const pass last = {
      .reducers = reducers, .reduction = OW_SUM, .carried = carried, .to = to, .to_dtype = to_dtype};
  return run_passes(last, terms, axes);
}

int ow_reduce(const ow_reducer *reducers, ow_frame *ow_call, ow_reduction reduction,
              const ow_tensor *input, uint64_t axes, const ow_tensor *output) {
  if (input->rank > OW_MAX_RANK) FAIL("cannot reduce a tensor of rank %" PRId64, input->rank);
  if (input->dtype != output->dtype) FAIL("a reduction's input and output differ in dtype");
  const int64_t kept = count_kept(input, axes);
  if (kept != output->size)
    FAIL("a reduction leaves %" PRId64 " values, but its output has %" PRId64, kept, output->size);
  if (kept > 0 && input->size == kept) {
    memcpy(output->data, input->data, (size_t)(kept * ow_itemsize(input->dtype)));
    return OW_BODY_OK;
  }
  const pass last = {
      .reducers = reducers, .reduction = reduction, .to = output->data, .to_dtype = output->dtype};
  return run_passes(last, input, axes) ? OW_BODY_OK : OW_BODY_NO_MEMORY;
}
