/* A walk over the tensor and its buffer cuts the tiles, and the walker's stagers move them. */
#include "staging.h"

#include <stdalign.h>
#include <string.h>

#include "walk.h"

#define PREFETCH_DISTANCE 8

enum { STORED, STAGED, OPERAND_COUNT };

typedef struct {
  const ow_staging *staging;
  const ow_walk *walk;
  char *stored, *staged;
  void (*move)(const ow_transfer *tile);
} job;

/* An item is a tile of one of `rows`, or of the whole tensor. */
static void move_tiles(void *context, ow_share *share) {
  const job *self = context;
  const ow_walk *walk = self->walk;
  const ow_walk_operand *operands = walk->operands;
  const int64_t *rows = self->staging->rows, tiles = walk->tile_count;
  ow_block block;
  for (int64_t item, end; ow_take(share, &item, &end);) {
    for (; item < end; item++) {
      const int64_t row = tiles == 1 ? item : item / tiles;
      char *origins[] = {self->stored, self->staged};
      if (rows) {
        const int64_t ahead = ow_smaller(row + PREFETCH_DISTANCE, walk->id_count - 1);
        __builtin_prefetch(self->stored + rows[ahead] * operands[STORED].id_stride);
        origins[STORED] += rows[row] * operands[STORED].id_stride;
        origins[STAGED] += row * operands[STAGED].id_stride;
      }
      ow_locate_tile(walk, origins, item - row * tiles, &block);
      self->move(&(ow_transfer){block.rows, block.n, block.data[STORED], block.step[STORED],
                                operands[STORED].strides[walk->rank - 1], block.data[STAGED],
                                block.step[STAGED]});
    }
  }
}

void ow_stage_tensor(const ow_staging *staging, char *stored, char *staged, bool stores) {
  const ow_dtype computed = ow_compute_dtype(staging->dtype);
  int64_t strides[OW_MAX_RANK];
  ow_set_contiguous(strides, staging->rank, staging->shape, ow_itemsize(computed));
  /* As the one that is written, the buffer decides the order of the axes. */
  const ow_slot slots[] = {
      {.role = OW_INPUT, .dtype = staging->dtype, .itemsize = ow_itemsize(staging->dtype)},
      {.role = OW_STATE, .dtype = computed, .itemsize = ow_itemsize(computed)},
  };
  const ow_operand operands[] = {{.slot = STORED, .strides = staging->strides},
                                 {.slot = STAGED, .strides = strides}};
  const ow_iteration iteration = {.isa = staging->isa,
                                  .rank = staging->rank,
                                  .operand_count = OPERAND_COUNT,
                                  .shape = staging->shape,
                                  .operands = operands,
                                  .ids_slot = staging->rows ? STAGED : -1};
  alignas(ow_walk) char memory[sizeof(ow_walk) + OPERAND_COUNT * sizeof(ow_walk_operand)];
  ow_walk *walk = memset(memory, 0, sizeof memory);
  ow_fill_walk(walk, slots, &iteration);
  const ow_stager *stager = &walk->operands[STORED].stager;
  const int64_t items = walk->tile_count * (staging->rows ? walk->id_count : 1);
  ow_parallel(ow_threads_for(items, walk->work), items, move_tiles,
              &(job){staging, walk, stored, staged, stores ? stager->store : stager->load});
}
