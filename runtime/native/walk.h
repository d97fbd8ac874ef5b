/* How a kernel's iteration is cut into tiles, and the walker that brings each tile to the loop.
 *
 * A walk has at least two axes. The last runs along a row, the one before it across rows, and a
 * tile is a rectangle in those two. For a sparse update the walk covers one id. */
#ifndef OW_WALK_H
#define OW_WALK_H

#include <stdatomic.h>

#include "isa.h"
#include "pool.h"

#define OW_MAX_WALK_RANK (OW_MAX_RANK + 1)

typedef struct {
  int slot;
  bool is_state, is_read, is_written, is_per_row;
  bool is_staged; /* loops see a copy in the workspace */
  ow_stager stager;
  int64_t itemsize, compute_size;
  int64_t offset, pitch; /* of its buffer in the workspace; the pitch is 0 if one row serves all */
  int64_t id_stride;     /* sparse updates: bytes per id for state, per position otherwise */
  int64_t strides[OW_MAX_WALK_RANK];
} ow_walk_operand;

struct ow_walk {
  const ow_routines *routines;
  int rank, operand_count;
  ow_iteration iteration;
  bool is_sparse;
  bool sums;       /* some output repeats, so the iteration is walked in pieces instead */
  bool is_staged;  /* some operand is */
  bool joins_rows; /* the rows of a tile lie end to end, and loops see them as one */
  int64_t tile_rows, tile_n;
  int64_t row_tiles, column_tiles, tile_count;
  int64_t scratch_offset, workspace_bytes; /* for each thread */
  double work;
  int ids_slot;
  ow_dtype ids_dtype;
  int64_t id_count, row_count;
  int64_t shape[OW_MAX_WALK_RANK];
  ow_walk_operand operands[];
};

static inline size_t ow_walk_bytes(const ow_iteration *iteration) {
  return sizeof(ow_walk) + (size_t)iteration->operand_count * sizeof(ow_walk_operand);
}

/* As ow_plan_walk, in that many bytes. */
void ow_fill_walk(ow_walk *walk, const ow_slot *slots, const ow_iteration *iteration);

/* The elements of a tile, rounded up so that buffers of that many are whole cache lines. */
static inline int64_t ow_tile_capacity(const ow_walk *walk) {
  return ow_divide_up(walk->tile_rows * walk->tile_n, OW_CACHE_LINE) * OW_CACHE_LINE;
}

/* One traversal of the operands, by the precheck or by the loop. Its threads share this. */
typedef struct {
  const ow_walk *walk;
  const ow_entry *entry;
  char *const *data;
  const void *params;
  int threads;
  char *workspace;
  bool is_precheck;
  atomic_int faults;
} ow_pass;

/* One thread's view of a pass. */
typedef struct {
  ow_pass *pass;
  char *workspace;
  ow_block block;
  struct {
    const char *stored;
    int64_t rows, n;
  } loaded[OW_MAX_OPERANDS]; /* what each buffer holds, so that it is not filled again */
} ow_walker;

void ow_start_walker(ow_walker *walker, ow_pass *pass, int thread);

/* Hands `walker->block` to the precheck or the loop. */
void ow_visit_block(ow_walker *walker);

/* Visits the tiles [begin, end), given the address of each operand's first element. */
void ow_walk_tiles(ow_walker *walker, char *const *origins, int64_t begin, int64_t end);

void ow_dense_pass(ow_pass *pass);
void ow_sparse_pass(ow_pass *pass);

/* Both run a kernel whose prologue has given `params`. */
ow_status ow_run_walk(const ow_entry *entry, const ow_walk *walk, const void *params,
                      char *const *data, ow_error *error);
ow_status ow_run_summing(const ow_call *call, const void *params, char *const *data,
                         ow_error *error);

/* The position of the first id that names no row, or -1. */
int64_t ow_find_bad_id(const ow_walk *walk, char *const *data);

#endif
