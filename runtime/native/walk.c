/* The dense walker: finds each tile, stages what the loop cannot use as it lies, and runs it. */
#include "walk.h"

void ow_start_walker(ow_walker *walker, ow_pass *pass, int thread) {
  const ow_walk *walk = pass->walk;
  walker->pass = pass;
  walker->workspace = pass->workspace + thread * walk->workspace_bytes;
  walker->block.params = pass->params;
  walker->block.ids = walker->block.positions = NULL;
  walker->block.scratch = walker->workspace + walk->scratch_offset;
  for (int k = 0; k < walk->operand_count; k++) walker->loaded[k].stored = NULL;
}

void ow_visit_block(ow_walker *walker) {
  ow_pass *pass = walker->pass;
  if (!pass->is_precheck) {
    pass->entry->loop(&walker->block);
    return;
  }
  const int faults = pass->entry->precheck(&walker->block);
  if (faults) pass->faults |= faults;
}

/* Points the block at a tile where it is stored. */
static void locate(const ow_walk *walk, char *const *origins, int64_t tile, ow_block *block) {
  const int along = walk->rank - 1, across = along - 1;
  const int64_t column = ow_next_digit(&tile, walk->column_tiles) * walk->tile_n;
  const int64_t row = ow_next_digit(&tile, walk->row_tiles) * walk->tile_rows;
  block->rows = ow_smaller(walk->tile_rows, walk->shape[across] - row);
  block->n = ow_smaller(walk->tile_n, walk->shape[along] - column);
  for (int k = 0; k < walk->operand_count; k++) {
    const int64_t *strides = walk->operands[k].strides;
    block->data[k] = origins[k] + row * strides[across] + column * strides[along];
    block->step[k] = strides[across];
  }
  for (int axis = across - 1; tile > 0; axis--) {
    const int64_t index = ow_next_digit(&tile, walk->shape[axis]);
    for (int k = 0; k < walk->operand_count; k++)
      block->data[k] += index * walk->operands[k].strides[axis];
  }
}

/* Whether a buffer needs filling. One that is only read may still hold what this tile needs. */
static bool needs_load(ow_walker *walker, int k, const ow_transfer *tile) {
  const ow_walk_operand *operand = &walker->pass->walk->operands[k];
  if (operand->is_written || !operand->is_read) return operand->is_read;
  if (walker->loaded[k].stored == tile->stored && walker->loaded[k].rows >= tile->rows &&
      walker->loaded[k].n >= tile->n)
    return false;
  walker->loaded[k].stored = tile->stored;
  walker->loaded[k].rows = tile->rows;
  walker->loaded[k].n = tile->n;
  return true;
}

/* Points the block at the buffers of the staged operands, and notes where each came from. */
static void stage(ow_walker *walker, ow_transfer *transfers) {
  const ow_walk *walk = walker->pass->walk;
  ow_block *block = &walker->block;
  for (int k = 0; k < walk->operand_count; k++) {
    const ow_walk_operand *operand = &walk->operands[k];
    if (!operand->is_staged) continue;
    transfers[k] = (ow_transfer){
        .rows = operand->pitch == 0 ? 1 : block->rows,
        .n = operand->is_per_row ? 1 : block->n,
        .stored = block->data[k],
        .step = block->step[k],
        .stride = operand->strides[walk->rank - 1],
        .staged = walker->workspace + operand->offset,
        .pitch = operand->pitch,
    };
    if (needs_load(walker, k, &transfers[k])) operand->stager.load(&transfers[k]);
    block->data[k] = transfers[k].staged;
    block->step[k] = operand->pitch;
  }
}

static void write_back(const ow_walk *walk, const ow_transfer *transfers) {
  for (int k = 0; k < walk->operand_count; k++) {
    const ow_walk_operand *operand = &walk->operands[k];
    if (operand->is_staged && operand->is_written) operand->stager.store(&transfers[k]);
  }
}

void ow_walk_tiles(ow_walker *walker, char *const *origins, int64_t begin, int64_t end) {
  const ow_walk *walk = walker->pass->walk;
  ow_transfer transfers[OW_MAX_OPERANDS];
  for (int64_t tile = begin; tile < end; tile++) {
    locate(walk, origins, tile, &walker->block);
    if (walk->is_staged) stage(walker, transfers);
    if (walk->joins_rows) {
      walker->block.n *= walker->block.rows;
      walker->block.rows = 1;
    }
    ow_visit_block(walker);
    if (walk->is_staged && !walker->pass->is_precheck) write_back(walk, transfers);
  }
}

static void dense_task(void *context, int thread, int64_t begin, int64_t end) {
  ow_pass *pass = context;
  ow_walker walker;
  char *origins[OW_MAX_OPERANDS];
  ow_start_walker(&walker, pass, thread);
  for (int k = 0; k < pass->walk->operand_count; k++)
    origins[k] = pass->data[pass->walk->operands[k].slot];
  ow_walk_tiles(&walker, origins, begin, end);
}

void ow_dense_pass(ow_pass *pass) {
  ow_parallel(pass->threads, pass->walk->tile_count, dense_task, pass);
}
