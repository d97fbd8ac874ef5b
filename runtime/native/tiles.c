/* Cuts a stage into tiles and shares them out. Tiles that meet in a total are dealt to groups, each
 * with partial results of its own. Only sizes decide all this, so bits never follow the threads. */
#include "tiles.h"

#include <math.h>
#include <string.h>

#include "include/ow_loop.h"
#include "pool.h"

#define NEAR_BYTES (24 << 10)        /* a tile's footprints, to stay in a first-level cache */
#define CACHED_BYTES (256 << 10)     /* a thread's scratch, to stay in a second-level cache */
#define ROOMY_BYTES (1 << 20)        /* past this, rows get shorter than AMPLE_ROW */
#define MARK_BYTES (4 << 20)         /* past this, chunks outgrow that cache */
#define MOST_BYTES (16 << 20)        /* past this, a tile gets shorter than its `least` */
#define MOST_BYTES_IN_ALL (96 << 20) /* past this, fewer threads work */
#define MOST_PARTIAL_BYTES (48 << 20)
#define UNALLOCATABLE 0x1p46
#define TASK_WORK (10 * OW_WORK_PER_MICROSECOND)
#define MOST_TASKS 64
#define FEW_TASKS 8   /* to have this many, rows get shorter than AMPLE_ROW */
#define AMPLE_ROW 256 /* a loop's set-up costs a shorter row a fifth or more */
#define WORK_PER_PARTIAL 100 /* to start one element and merge it */
#define MERGED_AT_ONCE 4096

typedef struct {
  ow_frame *frame;
  const ow_stage *stage;
  int64_t extent[OW_MAX_TILED];
  int64_t groups;
  void **buffers;  /* those of each thread in turn */
  void **partials; /* those of each group in turn */
} plan;

/* A subscript out of range reads the first element, so there must be one. */
static double padded(double bytes) {
  bytes = fmax(bytes, 8);
  return OW_EXACT_MEMORY ? bytes : ceil(bytes / OW_CACHE_LINE) * OW_CACHE_LINE;
}

static int64_t tiles_along(const plan *self, int axis) {
  return ow_larger(1, ow_divide_up(self->stage->axes[axis].size, self->extent[axis]));
}

static double tile_count(const plan *self, ow_tiling tiling) {
  double count = 1;
  for (int axis = 0; axis < self->stage->axis_count; axis++)
    if (self->stage->axes[axis].tiling == tiling) count *= (double)tiles_along(self, axis);
  return count;
}

/* The length that scratch has along an axis. Rows a power of two apart would evict each other. */
static int64_t pitch_of(const plan *self, int axis) {
  const ow_tiled_axis *given = &self->stage->axes[axis];
  const int64_t extent = self->extent[axis];
  return extent + (given->is_vector && given->tiling != OW_IN_ORDER && extent % 128 == 0) * 16;
}

static double buffer_bytes(const plan *self, const ow_tile_buffer *buffer) {
  double bytes = buffer->bytes;
  for (int axis = 0; axis < self->stage->axis_count; axis++) {
    const bool is_in_order = self->stage->axes[axis].tiling == OW_IN_ORDER;
    if (buffer->axes >> axis & 1) bytes *= (double)pitch_of(self, axis);
    if (is_in_order && buffer->repeat == OW_AROUND_STEPS) bytes *= (double)self->extent[axis] + 1;
    if (is_in_order && buffer->repeat == OW_AROUND_CHUNKS)
      bytes *= (double)tiles_along(self, axis) + 1;
  }
  return padded(bytes);
}

/* Of the buffers that have all these axes. */
static double scratch_bytes(const plan *self, uint32_t axes, bool with_marks) {
  double bytes = 0;
  for (int k = 0; k < self->stage->buffer_count; k++) {
    const ow_tile_buffer *buffer = &self->stage->buffers[k];
    if ((buffer->axes & axes) == axes && (with_marks || buffer->repeat != OW_AROUND_CHUNKS))
      bytes += buffer_bytes(self, buffer);
  }
  return bytes;
}

/* Whether the footprints with this axis outgrow a cache that a shorter tile would bring them into. */
static bool is_crowded(const plan *self, int axis) {
  double bytes = 0;
  for (int k = 0; k < self->stage->footprint_count; k++)
    if (self->stage->footprints[k].axes >> axis & 1)
      bytes += buffer_bytes(self, &self->stage->footprints[k]);
  const bool could_be_near = bytes * AMPLE_ROW <= NEAR_BYTES * (double)self->extent[axis];
  return bytes > (self->stage->axes[axis].is_vector && could_be_near ? NEAR_BYTES : CACHED_BYTES);
}

static double partial_bytes(const ow_total *total) {
  if (!total->result) return 0;
  return padded(total->count * (double)(total->is_wide ? 8 : ow_itemsize(total->dtype)));
}

static bool halve(plan *self, int axis, int64_t least) {
  const ow_tiled_axis *given = &self->stage->axes[axis];
  const bool is_short_row = given->is_vector && given->size <= OW_SHORT_ROW;
  if (given->tiling == OW_IN_ORDER || is_short_row || self->extent[axis] <= least) return false;
  self->extent[axis] = ow_divide_up(ow_divide_up(self->extent[axis], least), 2) * least;
  return true;
}

static bool halve_to_least(plan *self, int axis) {
  return halve(self, axis, self->stage->axes[axis].least);
}

static bool halve_to_ample(plan *self, int axis) {
  const bool is_short = self->stage->axes[axis].is_vector && self->extent[axis] < 2 * AMPLE_ROW;
  return !is_short && halve_to_least(self, axis);
}

/* Further groups may cost a sixtieth of the work; the second of all the tasks, a quarter. A power
 * of two of them is shared evenly by the usual numbers of threads. */
static double most_groups(const plan *self) {
  const ow_stage *stage = self->stage;
  double count = 1, bytes = 1;
  for (const ow_total *total = stage->totals; total < stage->totals + stage->total_count; total++)
    if (total->result) count += total->count, bytes += partial_bytes(total);
  const double affordable = stage->work / (count * WORK_PER_PARTIAL);
  const double most = exp2(floor(log2(1 + fmin(affordable / 60, MOST_PARTIAL_BYTES / bytes))));
  return affordable >= 4 && tile_count(self, OW_APART) == 1 ? fmax(most, 2) : most;
}

/* Chunks grow while they stay in the cache, or while the marks between them take too much memory.
 * Past as many chunks as there are steps in one, that would take more. */
static void lengthen_chunks(plan *self, int axis) {
  const int64_t size = self->stage->axes[axis].size;
  for (int64_t *extent = &self->extent[axis]; *extent < size;) {
    const double hot = scratch_bytes(self, 0, false), marks = scratch_bytes(self, 0, true) - hot;
    if (hot > CACHED_BYTES / 4 && (marks <= MARK_BYTES || *extent >= size / *extent)) return;
    *extent += ow_smaller(*extent, size - *extent);
  }
}

/* For states that are large even in the smallest tile. */
static void shorten_chunks(plan *self, int axis) {
  for (int64_t *extent = &self->extent[axis]; *extent > 1;) {
    const int64_t before = *extent;
    const double bytes = scratch_bytes(self, 0, true);
    *extent = ow_divide_up(before, 2);
    if (bytes > MOST_BYTES && scratch_bytes(self, 0, true) < bytes) continue;
    *extent = before;
    return;
  }
}

static void cut_into_tasks(plan *self, double wanted, bool (*halved)(plan *, int)) {
  const ow_stage *stage = self->stage;
  self->groups = 1;
  for (int axis = 0; axis < stage->axis_count;) {
    const ow_tiled_axis *given = &stage->axes[axis];
    const double apart = tile_count(self, OW_APART), summed = tile_count(self, OW_SUMMED);
    const double most = most_groups(self);
    const double groups = fmax(1, fmin(fmin(summed, most), ceil(wanted / apart)));
    const bool helps = apart * groups < wanted && (given->tiling == OW_APART || summed < most);
    self->groups = (int64_t)groups;
    if (!helps || !halved(self, axis)) axis++;
  }
}

static void choose_tiles(plan *self) {
  const ow_stage *stage = self->stage;
  const ow_tiled_axis *axes = stage->axes;
  for (int axis = 0; axis < stage->axis_count; axis++) {
    const int64_t size = ow_larger(1, axes[axis].size);
    self->extent[axis] = axes[axis].tiling == OW_IN_ORDER ? ow_smaller(size, axes[axis].least) : size;
  }
  for (int axis = 0; axis < stage->axis_count; axis++)
    while (is_crowded(self, axis) && halve_to_ample(self, axis)) {}
  for (int axis = 0; axis < stage->axis_count; axis++)
    while (scratch_bytes(self, 1u << axis, false) > CACHED_BYTES && halve_to_ample(self, axis)) {}
  for (int axis = 0; axis < stage->axis_count; axis++)
    while (scratch_bytes(self, 1u << axis, false) > ROOMY_BYTES && halve_to_least(self, axis)) {}
  for (int axis = 0; axis < stage->axis_count; axis++)
    if (axes[axis].tiling == OW_IN_ORDER) lengthen_chunks(self, axis);
  for (int axis = 0; axis < stage->axis_count; axis++)
    while (scratch_bytes(self, 1u << axis, true) > MOST_BYTES && halve(self, axis, 1)) {}
  for (int axis = 0; axis < stage->axis_count; axis++)
    if (axes[axis].tiling == OW_IN_ORDER) shorten_chunks(self, axis);

  const double wanted = fmin(MOST_TASKS, floor(stage->work / TASK_WORK));
  cut_into_tasks(self, wanted, halve_to_ample);
  if (tile_count(self, OW_APART) * (double)self->groups < fmin(wanted, FEW_TASKS))
    cut_into_tasks(self, fmin(wanted, FEW_TASKS), halve_to_least);
}

/* Sets the bounds along the axes of one kind, to those of their tile with this number. */
static void locate(const plan *self, ow_tiling tiling, int64_t number, ow_tile *tile) {
  for (int axis = self->stage->axis_count - 1; axis >= 0; axis--) {
    const ow_tiled_axis *given = &self->stage->axes[axis];
    if (given->tiling != tiling) continue;
    const int64_t count = tiles_along(self, axis), begin = number % count * self->extent[axis];
    number /= count;
    tile->begin[axis] = begin;
    tile->end[axis] = begin + ow_smaller(self->extent[axis], given->size - begin);
  }
}

/* Under the sanitizer a tile finds NaNs in its scratch, where zeros would hide a stray read. */
static void poison(const plan *self, const ow_tile *tile) {
  for (int k = 0; OW_EXACT_MEMORY && k < self->stage->buffer_count; k++)
    memset(tile->buffers[k], 0xff, (size_t)buffer_bytes(self, &self->stage->buffers[k]));
}

static void run_tiles(void *context, int thread, int64_t task, int64_t end) {
  const plan *self = context;
  const ow_stage *stage = self->stage;
  const int64_t summed = (int64_t)tile_count(self, OW_SUMMED);
  ow_tile tile = {.buffers = self->buffers + thread * stage->buffer_count};
  for (int axis = 0; axis < stage->axis_count; axis++)
    tile.extent[axis] = pitch_of(self, axis), tile.end[axis] = stage->axes[axis].size;
  for (; task < end; task++) {
    const int64_t group = task % self->groups;
    tile.partials = self->partials + group * stage->total_count;
    locate(self, OW_APART, task / self->groups, &tile);
    /* Dealt in turn, since the work of a masked tile may grow with its position. */
    for (int64_t number = group; number < summed; number += self->groups) {
      locate(self, OW_SUMMED, number, &tile);
      poison(self, &tile);
      stage->run(self->frame, stage->stored, &tile);
    }
  }
}

typedef struct {
  const plan *plan;
  int total;
  bool merges;
} total_job;

static void total_task(void *context, int thread OW_UNUSED, int64_t block, int64_t last) {
  const total_job *job = context;
  const plan *self = job->plan;
  const ow_total *total = &self->stage->totals[job->total];
  void *const *partials = self->partials + job->total;
  /* The first group of all but a wide sum works in the result itself. */
  const int64_t step = self->stage->total_count, first = !total->is_wide;
  for (; block < last; block++) {
    const int64_t begin = block * MERGED_AT_ONCE;
    const int64_t end = ow_smaller(begin + MERGED_AT_ONCE, (int64_t)total->count);
    if (!job->merges)
      for (int64_t group = 0; group < self->groups; group++)
        ow_start_total(total, partials[group * step], begin, end);
    else if (first < self->groups)
      ow_merge_total(total, partials[first * step], (int64_t)partial_bytes(total),
                     self->groups - first, begin, end);
  }
}

static void visit_totals(const plan *self, bool merges) {
  for (int k = 0; k < self->stage->total_count; k++) {
    const ow_total *total = &self->stage->totals[k];
    if (!total->result) continue;
    const int64_t blocks = ow_divide_up((int64_t)total->count, MERGED_AT_ONCE);
    const double work = total->count * (double)self->groups * WORK_PER_PARTIAL / 4;
    ow_parallel(ow_threads_for(blocks, work), blocks, total_task, &(total_job){self, k, merges});
  }
}

static void *take(const plan *self, double bytes) {
  return bytes < UNALLOCATABLE ? self->frame->services->scratch(self->frame, (int64_t)bytes) : NULL;
}

static bool take_buffers(plan *self, int threads) {
  const ow_stage *stage = self->stage;
  /* Apart under AddressSanitizer, which would otherwise miss an overrun. */
  char *next = OW_EXACT_MEMORY ? NULL : take(self, scratch_bytes(self, 0, true) * threads);
  if (!next && !OW_EXACT_MEMORY) return false;
  for (int k = 0; k < threads * stage->buffer_count; k++) {
    const double bytes = buffer_bytes(self, &stage->buffers[k % stage->buffer_count]);
    if (!(self->buffers[k] = next ? next : take(self, bytes))) return false;
    if (next) next += (size_t)bytes;
  }
  return true;
}

static bool take_partials(plan *self) {
  for (int k = 0; k < self->stage->total_count; k++) {
    const ow_total *total = &self->stage->totals[k];
    const int64_t first = !total->is_wide;
    char *const data = take(self, partial_bytes(total) * (double)(self->groups - first));
    if (!data) return false;
    for (int64_t group = 0; group < self->groups; group++)
      self->partials[group * self->stage->total_count + k] =
          group < first ? total->result : data + (group - first) * (int64_t)partial_bytes(total);
  }
  return true;
}

int ow_run_stage(ow_frame *frame, const ow_stage *stage) {
  plan self = {.frame = frame, .stage = stage};
  choose_tiles(&self);
  const double tasks = tile_count(&self, OW_APART) * (double)self.groups;
  if (tasks * tile_count(&self, OW_SUMMED) > UNALLOCATABLE) return OW_BODY_NO_MEMORY;
  const double affordable = fmax(2, MOST_BYTES_IN_ALL / (scratch_bytes(&self, 0, true) + 1));
  const int threads = ow_threads_for((int64_t)fmin(tasks, affordable), stage->work);

  const int64_t buffers = threads * stage->buffer_count;
  self.buffers = take(&self, (double)(buffers + self.groups * stage->total_count) * sizeof(void *));
  if (!self.buffers) return OW_BODY_NO_MEMORY;
  self.partials = self.buffers + buffers;
  if ((buffers && !take_buffers(&self, threads)) || !take_partials(&self)) return OW_BODY_NO_MEMORY;
  visit_totals(&self, false);
  ow_parallel(threads, (int64_t)tasks, run_tiles, &self);
  visit_totals(&self, true);
  return OW_BODY_OK;
}
