/* Plans a walk: orders and merges axes, then chooses the tiles and the operands to stage.
 * Nothing here depends on the thread count, so neither do results. */
#include <string.h>

#include "walk.h"

#define TILE_WORK 131072 /* dwarfs the cost of a call, yet leaves enough tiles to share out */
#define STAGING_BYTES 16384 /* half of a small first-level cache */
#define MIN_TILE 256
#define TILE_MULTIPLE 64 /* whole vectors and whole cache lines, in every dtype */
#define SHORT_ROW 32     /* below this, a loop would spend its time outside its vector body */
#define WORK_PER_ROW 100
#define WORK_PER_RANDOM_ROW 400
#define BRIEF_WORK (2 * OW_WORK_PER_MICROSECOND)
#define UNALLOCATABLE ((int64_t)1 << 48) /* keeps the sizes of absurd rows from overflowing */

#define FOR_EACH_OPERAND(operand, walk)                                                  \
  for (ow_walk_operand *operand = (walk)->operands;                                      \
       operand < (walk)->operands + (walk)->operand_count; operand++)

static int64_t magnitude(int64_t stride) { return stride < 0 ? -stride : stride; }

static bool repeats(const ow_operand *operand, const ow_iteration *iteration) {
  for (int axis = 0; axis < iteration->rank - operand->is_per_row; axis++)
    if (operand->strides[axis] == 0 && iteration->shape[axis] != 1) return true;
  return false;
}

static void describe_operands(ow_walk *walk, const ow_slot *slots, const ow_iteration *iteration) {
  for (int k = 0; k < walk->operand_count; k++) {
    const ow_operand *given = &iteration->operands[k];
    const ow_slot *slot = &slots[given->slot];
    ow_walk_operand *operand = &walk->operands[k];
    const bool is_dropped = slot->role == OW_OUTPUT && slot->size == 0;
    operand->slot = given->slot;
    operand->is_state = slot->role == OW_STATE;
    operand->is_read = given->is_read;
    operand->is_written = slot->role != OW_INPUT && !is_dropped;
    operand->is_staged = is_dropped;
    operand->is_per_row = given->is_per_row;
    operand->stager = walk->routines->stagers[slot->dtype];
    operand->itemsize = slot->itemsize;
    operand->compute_size = ow_itemsize(ow_compute_dtype((ow_dtype)slot->dtype));
    operand->id_stride = walk->is_sparse ? given->strides[0] : 0;
    walk->sums |= slot->role == OW_OUTPUT && !is_dropped && repeats(given, iteration);
  }
}

static void append_axis(ow_walk *walk, const ow_iteration *iteration, int axis) {
  walk->shape[walk->rank] = iteration->shape[axis];
  for (int k = 0; k < walk->operand_count; k++)
    walk->operands[k].strides[walk->rank] = iteration->operands[k].strides[axis];
  walk->rank++;
}

static void swap(int64_t *values, int a, int b) {
  const int64_t first = values[a];
  values[a] = values[b];
  values[b] = first;
}

static void swap_axes(ow_walk *walk, int a, int b) {
  swap(walk->shape, a, b);
  FOR_EACH_OPERAND(operand, walk) swap(operand->strides, a, b);
}

/* Follows the memory order of the first written operand, so transposed state runs in place. */
static void sort_axes(ow_walk *walk) {
  FOR_EACH_OPERAND(operand, walk) {
    if (!operand->is_written) continue;
    const int64_t *strides = operand->strides;
    for (int sorted = 1; sorted < walk->rank; sorted++)
      for (int a = sorted; a > 0 && magnitude(strides[a - 1]) < magnitude(strides[a]); a--)
        swap_axes(walk, a - 1, a);
    return;
  }
}

static bool continues(ow_walk *walk, int outer, int inner) {
  FOR_EACH_OPERAND(operand, walk)
    if (operand->strides[outer] != operand->strides[inner] * walk->shape[inner]) return false;
  return true;
}

static void merge_axes(ow_walk *walk) {
  int kept = 0;
  for (int axis = 0; axis < walk->rank; axis++) {
    if (kept > 0 && continues(walk, kept - 1, axis)) walk->shape[axis] *= walk->shape[--kept];
    swap_axes(walk, kept++, axis);
  }
  walk->rank = kept;
}

static void prepend_unit_axis(ow_walk *walk) {
  walk->shape[walk->rank] = 1;
  FOR_EACH_OPERAND(operand, walk) operand->strides[walk->rank] = 0;
  for (int axis = walk->rank++; axis > 0; axis--) swap_axes(walk, axis - 1, axis);
}

/* Where the last two axes make only a tiny tile, a longer axis takes over as the rows. */
static void lengthen_rows_axis(ow_walk *walk) {
  const int across = walk->rank - 2;
  for (int axis = across - 1; axis >= 0; axis--)
    if (walk->shape[across] * walk->shape[across + 1] < TILE_MULTIPLE &&
        walk->shape[axis] > walk->shape[across])
      swap_axes(walk, axis, across);
}

static void choose_axes(ow_walk *walk, const ow_iteration *iteration) {
  const int free_axes = iteration->rank - iteration->whole_rows;
  for (int axis = walk->is_sparse; axis < free_axes; axis++)
    if (iteration->shape[axis] != 1) append_axis(walk, iteration, axis);
  sort_axes(walk);
  merge_axes(walk);
  if (iteration->whole_rows) append_axis(walk, iteration, free_axes);
  while (walk->rank < 2) prepend_unit_axis(walk);
  lengthen_rows_axis(walk);
}

/* Returns the bytes that staging takes for each element of a tile. */
static int64_t choose_staged(ow_walk *walk, bool whole_rows) {
  const int along = walk->rank - 1, across = along - 1;
  const int64_t n = walk->shape[along];
  int64_t bytes = 0;
  walk->joins_rows = !whole_rows && walk->shape[across] > 1 && n < SHORT_ROW;
  FOR_EACH_OPERAND(operand, walk) {
    if (operand->is_per_row || n <= 1) operand->strides[along] = operand->itemsize;
    operand->is_staged |= operand->compute_size != operand->itemsize ||
                          operand->strides[along] != operand->itemsize ||
                          (walk->joins_rows && operand->strides[across] != n * operand->itemsize);
    if (operand->is_staged) bytes += operand->compute_size;
  }
  walk->is_staged = bytes > 0;
  return bytes;
}

static bool has_transposed_operand(ow_walk *walk) {
  FOR_EACH_OPERAND(operand, walk) {
    const int64_t step = magnitude(operand->strides[walk->rank - 2]);
    if (step != 0 && step < magnitude(operand->strides[walk->rank - 1])) return true;
  }
  return false;
}

static bool has_nothing_to_write(ow_walk *walk) {
  if (walk->shape[walk->rank - 1] > 0) return false;
  FOR_EACH_OPERAND(operand, walk)
    if (operand->is_written && operand->is_per_row) return false;
  return true;
}

static void choose_tiles(ow_walk *walk, bool whole_rows, int64_t elements) {
  const int64_t rows = walk->shape[walk->rank - 2], n = walk->shape[walk->rank - 1];
  elements = ow_larger(MIN_TILE, elements - elements % TILE_MULTIPLE);
  /* Narrow tiles use the rest of each cache line that a transposed operand brings in. */
  const int64_t widest = has_transposed_operand(walk) ? TILE_MULTIPLE : elements;
  walk->tile_n = whole_rows ? n : ow_smaller(n, widest);
  walk->tile_rows = ow_larger(1, ow_smaller(rows, elements / ow_larger(1, walk->tile_n)));
  walk->row_tiles = ow_divide_up(rows, walk->tile_rows);
  walk->column_tiles = n == 0 ? 1 : ow_divide_up(n, walk->tile_n);
  walk->tile_count = has_nothing_to_write(walk) ? 0 : walk->row_tiles * walk->column_tiles;
  for (int axis = 0; axis < walk->rank - 2; axis++) walk->tile_count *= walk->shape[axis];
}

static int64_t reserve(ow_walk *walk, int64_t bytes) {
  const int64_t offset = walk->workspace_bytes;
  walk->workspace_bytes += ow_divide_up(bytes, OW_CACHE_LINE) * OW_CACHE_LINE;
  return offset;
}

static void lay_out_workspace(ow_walk *walk, const ow_iteration *iteration) {
  const int64_t n = ow_smaller(walk->tile_n, UNALLOCATABLE);
  FOR_EACH_OPERAND(operand, walk) {
    if (!operand->is_staged) continue;
    const bool one_row = operand->strides[walk->rank - 2] == 0 && !walk->joins_rows;
    const int64_t row_bytes = (operand->is_per_row ? 1 : n) * operand->compute_size;
    operand->pitch = one_row ? 0 : row_bytes;
    operand->offset = reserve(walk, one_row ? row_bytes : row_bytes * walk->tile_rows);
  }
  const int64_t longest_row = walk->joins_rows ? n * walk->tile_rows : n;
  walk->scratch_offset = reserve(walk, iteration->scratch_rows * longest_row * 8 +
                                           iteration->temporary_bytes * ow_tile_capacity(walk));
}

static double estimate_work(ow_walk *walk, int64_t work_per_element) {
  double work = (double)walk->shape[walk->rank - 1] * (double)work_per_element;
  if (!walk->joins_rows) work += WORK_PER_ROW;
  for (int axis = 0; axis < walk->rank - 1; axis++) work *= (double)walk->shape[axis];
  if (!walk->is_sparse) return work;
  FOR_EACH_OPERAND(operand, walk) work += operand->is_state * WORK_PER_RANDOM_ROW;
  return work * (double)walk->id_count;
}

void ow_fill_walk(ow_walk *walk, const ow_slot *slots, const ow_iteration *iteration) {
  memset(walk, 0, ow_walk_bytes(iteration));
  walk->iteration = *iteration;
  walk->routines = ow_isa_routines(iteration->isa);
  walk->operand_count = iteration->operand_count;
  walk->is_sparse = iteration->ids_slot >= 0;
  if (walk->is_sparse) {
    walk->ids_slot = iteration->ids_slot;
    walk->ids_dtype = (ow_dtype)slots[iteration->ids_slot].dtype;
    walk->id_count = iteration->shape[0];
    walk->row_count = iteration->row_count;
  }
  describe_operands(walk, slots, iteration);
  choose_axes(walk, iteration);
  const int64_t staged_bytes = choose_staged(walk, iteration->whole_rows);
  const int64_t work_per_element =
      ow_larger(1, iteration->cost) + walk->operand_count * OW_WORK_PER_ACCESS + staged_bytes;
  int64_t elements = TILE_WORK / work_per_element;
  const int64_t buffered_bytes = staged_bytes + iteration->temporary_bytes;
  if (buffered_bytes) elements = ow_smaller(elements, STAGING_BYTES / buffered_bytes);
  choose_tiles(walk, iteration->whole_rows, elements);
  lay_out_workspace(walk, iteration);
  walk->work = estimate_work(walk, work_per_element);
}

ow_walk *ow_plan_walk(const ow_slot *slots, const ow_iteration *iteration) {
  ow_walk *walk = malloc(ow_walk_bytes(iteration));
  if (walk) ow_fill_walk(walk, slots, iteration);
  return walk;
}

bool ow_walk_is_brief(const ow_walk *walk) { return walk->work < BRIEF_WORK; }

bool ow_walk_sums(const ow_walk *walk) { return walk->sums; }
