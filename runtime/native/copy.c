/* Copies between two strided views: all of slicing, joining, repeating, transposing and staging.
 * The last two axes are cut into tiles, and a tile is one item for the pool. */
#include "copy.h"

#include <stdalign.h>

#include "include/ow_body.h"
#include "isa.h"
#include "pool.h"

#define TILE_BYTES 16384
#define EDGE 64         /* of a transposed tile */
#define SHORT_RUN 32    /* bytes: a contiguous run up to this long is moved as one unit */
#define FAR_STRIDE 256  /* bytes: lines this far apart crowd into a few sets of the cache */
#define PICKS_AHEAD 8
#define WORK_PER_PICK 500

typedef struct {
  int64_t size, to, from; /* the strides are in bytes */
} axis;

typedef struct {
  char *to;
  const char *from;
  int64_t unit; /* the bytes that move together */
  int rank;     /* of `outer` */
  axis outer[OW_MAX_RANK], rows, columns;
  int64_t tile_rows, tile_columns, down, across;
  void (*stager)(const ow_transfer *tile); /* moves each tile; NULL for a plain copy */
  bool stores;                             /* it moves them the other way, into `from` */
  const int64_t *picks; /* unless NULL, the position in `from` of each along `picked` */
  axis picked;
} job;

OW_INLINE void move_units(char *restrict to, const char *restrict from, axis rows, axis columns,
                          int64_t unit) {
  for (int64_t r = 0; r < rows.size; r++, to += rows.to, from += rows.from) {
    if (columns.to == unit && columns.from == 0)
      for (int64_t c = 0; c < columns.size; c++) memcpy(to + c * unit, from, (size_t)unit);
    else if (columns.to == unit)
      for (int64_t c = 0; c < columns.size; c++)
        memcpy(to + c * unit, from + c * columns.from, (size_t)unit);
    else
      for (int64_t c = 0; c < columns.size; c++)
        memcpy(to + c * columns.to, from + c * columns.from, (size_t)unit);
  }
}

static void move(char *to, const char *from, axis rows, axis columns, int64_t unit) {
  if (columns.to == unit && columns.from == unit) {
    for (int64_t r = 0; r < rows.size; r++)
      memcpy(to + r * rows.to, from + r * rows.from, (size_t)(columns.size * unit));
    return;
  }
  switch (unit) { /* a constant size makes each memcpy one instruction */
    case 1: move_units(to, from, rows, columns, 1); break;
    case 2: move_units(to, from, rows, columns, 2); break;
    case 4: move_units(to, from, rows, columns, 4); break;
    case 8: move_units(to, from, rows, columns, 8); break;
    default: move_units(to, from, rows, columns, unit);
  }
}

static bool is_transposed(const job *self) {
  return self->rows.from == self->unit && self->columns.from > self->unit;
}

/* A transposed tile is first gathered, so that both tensors are touched in whole lines. */
static void move_tile(const job *self, char *to, const char *from, axis rows, axis columns) {
  const int64_t unit = self->unit;
  alignas(OW_CACHE_LINE) char gathered[EDGE * EDGE * 8];
  /* A stager gains only at the worst strides. */
  const bool is_far = self->stager ? columns.from % FAR_STRIDE == 0 : columns.from >= FAR_STRIDE;
  if (!self->stores && is_transposed(self) && is_far && unit <= 8) {
    const int64_t pitch = rows.size * unit;
    const axis lines = {columns.size, pitch, columns.from}, along = {rows.size, unit, unit};
    move(gathered, from, lines, along, unit);
    from = gathered;
    columns.from = pitch;
  }
  const ow_transfer tile = {rows.size,    columns.size, (char *)from, rows.from,
                            columns.from, to,           rows.to};
  if (self->stager) self->stager(&tile);
  else move(to, from, rows, columns, unit);
}

static void move_tiles(void *context, int thread OW_UNUSED, int64_t item, int64_t end) {
  const job *self = context;
  for (; item < end; item++) {
    axis rows = self->rows, columns = self->columns;
    int64_t rest = item;
    const int64_t column = ow_next_digit(&rest, self->across) * self->tile_columns;
    const int64_t row = ow_next_digit(&rest, self->down) * self->tile_rows;
    char *to = self->to + row * rows.to + column * columns.to;
    const char *from = self->from + row * rows.from + column * columns.from;
    for (int i = self->rank - 1; i >= 0; i--) {
      const int64_t index = ow_next_digit(&rest, self->outer[i].size);
      to += index * self->outer[i].to, from += index * self->outer[i].from;
    }
    if (self->picks) {
      const axis picked = self->picked;
      const int64_t coming = self->picks[ow_smaller(rest + PICKS_AHEAD, picked.size - 1)];
      __builtin_prefetch(from + coming * picked.from);
      to += rest * picked.to, from += self->picks[rest] * picked.from;
    }
    rows.size = ow_smaller(self->tile_rows, rows.size - row);
    columns.size = ow_smaller(self->tile_columns, columns.size - column);
    move_tile(self, to, from, rows, columns);
  }
}

/* Appends an axis, unless it has size 1 or merely continues the one before. */
static void add_axis(job *self, axis next) {
  if (next.size == 1) return;
  axis *last = self->rank > 0 ? &self->outer[self->rank - 1] : NULL;
  if (last && last->to == next.size * next.to && last->from == next.size * next.from)
    *last = (axis){last->size * next.size, next.to, next.from};
  else
    self->outer[self->rank++] = next;
}

static axis take_axis(job *self, int i) {
  if (i < 0) return (axis){1, 0, 0};
  const axis taken = self->outer[i];
  for (self->rank--; i < self->rank; i++) self->outer[i] = self->outer[i + 1];
  return taken;
}

/* The columns are the last axis. The rows are the one before, or else the one that is contiguous
 * in the source where the columns are not. */
static void choose_tiles(job *self) {
  axis columns = take_axis(self, self->rank - 1);
  const bool is_run = columns.to == self->unit && columns.from == self->unit;
  if (is_run && !self->stager && columns.size * self->unit <= SHORT_RUN) {
    self->unit *= columns.size;
    columns = take_axis(self, self->rank - 1);
  }
  int rows = self->rank - 1;
  for (int i = 0; i < self->rank; i++)
    if (self->outer[i].from == self->unit && columns.from > self->unit) rows = i;
  self->columns = columns;
  self->rows = take_axis(self, rows);
  const int64_t units = TILE_BYTES / self->unit;
  self->tile_columns = is_transposed(self) ? EDGE : ow_smaller(columns.size, units);
  self->tile_rows = is_transposed(self) ? EDGE : units / self->tile_columns;
  self->down = ow_divide_up(self->rows.size, self->tile_rows);
  self->across = ow_divide_up(columns.size, self->tile_columns);
}

static void run(job *self, double work) {
  choose_tiles(self);
  int64_t tiles = self->down * self->across * (self->picks ? self->picked.size : 1);
  for (int i = 0; i < self->rank; i++) tiles *= self->outer[i].size;
  ow_parallel(ow_threads_for(tiles, work), tiles, move_tiles, self);
}

/* Without clearing `outer`, which would take longer than a small copy does. */
static void start(job *self, char *to, const char *from, int64_t unit) {
  self->to = to, self->from = from, self->unit = unit;
  self->rank = 0, self->stager = NULL, self->stores = false, self->picks = NULL;
}

static bool is_inside(ow_view view, int64_t rank, const int64_t *shape) {
  int64_t last = view.offset, span;
  for (int64_t i = 0; i < rank; i++)
    if (shape[i] < 0 || view.strides[i] < 0 ||
        __builtin_mul_overflow(shape[i] - 1, view.strides[i], &span) ||
        __builtin_add_overflow(last, span, &last))
      return false;
  return view.offset >= 0 && last < view.tensor->size;
}

int ow_copy(ow_frame *ow_call, int64_t rank, const int64_t *shape, ow_view to, ow_view from) {
  if (rank > OW_MAX_RANK) FAIL("cannot copy a view of rank %" PRId64, rank);
  if (to.tensor->dtype != from.tensor->dtype) FAIL("a copy's two tensors differ in dtype");
  int64_t count = 1;
  for (int64_t i = 0; i < rank; i++) {
    if (shape[i] == 0) return OW_BODY_OK;
    count = ow_bytes(shape[i], count);
  }
  if (count > to.tensor->size || !is_inside(to, rank, shape) || !is_inside(from, rank, shape))
    FAIL("a copy reaches outside its tensors");

  const int64_t itemsize = ow_itemsize(to.tensor->dtype);
  job self;
  start(&self, (char *)to.tensor->data + to.offset * itemsize,
        (const char *)from.tensor->data + from.offset * itemsize, itemsize);
  for (int64_t i = 0; i < rank; i++)
    add_axis(&self, (axis){shape[i], to.strides[i] * itemsize, from.strides[i] * itemsize});
  run(&self, (double)count * 2 * OW_WORK_PER_ACCESS);
  return OW_BODY_OK;
}

void ow_stage_tensor(const ow_staging *staging, char *stored, char *staged, bool stores) {
  const ow_stager *stager = &ow_isa_routines(staging->isa)->stagers[staging->dtype];
  int64_t strides[OW_MAX_RANK];
  ow_set_contiguous(strides, staging->rank, staging->shape,
                    ow_itemsize(ow_compute_dtype(staging->dtype)));
  job self;
  start(&self, staged, stored, ow_itemsize(staging->dtype));
  self.stager = stores ? stager->store : stager->load;
  self.stores = stores, self.picks = staging->rows;
  double work = 3 * OW_WORK_PER_ACCESS;
  for (int i = staging->rank - 1; i >= 0; i--)
    work = (work + (self.picks && i == 0) * WORK_PER_PICK) * (double)staging->shape[i];
  for (int i = 0; i < staging->rank; i++) {
    const axis next = {staging->shape[i], strides[i], staging->strides[i]};
    if (self.picks && i == 0) self.picked = next;
    else add_axis(&self, next);
  }
  run(&self, work);
}
