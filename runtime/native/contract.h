/* A contraction, as the loops that run it. contract_isa.c plans, and contract.inc runs. */
#ifndef OW_CONTRACT_PLAN_H
#define OW_CONTRACT_PLAN_H

#include "include/ow_contract.h"
#include "include/ow_loop.h"

/* A tile keeps TILE_SUMS vectors in registers. One register adds up at most CHUNK_TERMS terms, of
 * which a packed panel of `b` fits a first-level cache. */
#if defined __AVX512F__
#define VECTOR_BYTES 64
#define TILE_SUMS 24
#define CHUNK_TERMS 128
#elif defined __AVX2__
#define VECTOR_BYTES 32
#define TILE_SUMS 12
#define CHUNK_TERMS 256
#else
#define VECTOR_BYTES 16
#define TILE_SUMS 12
#define CHUNK_TERMS 256
#endif

#define BLOCK_ROWS 240 /* that share one packed panel of `b` */

/* Axes that are counted through as one. The first varies fastest, and is always there. */
typedef struct {
  int rank;
  int64_t size;
  ow_contracted_axis axes[OW_MAX_CONTRACTED];
} ow_axis_group;

/* At each position of `batch`: a product of matrices, whose `rows` only `a` has and whose
 * `columns` only `b` has; or, unless `is_tiled`, a dot product over `terms`. */
typedef struct {
  ow_axis_group batch, rows, terms;
  ow_contracted_axis columns;
  const void *a, *b;
  void *result;
  bool is_tiled, accumulates, is_a_masked, is_b_masked;
} ow_contraction_plan;

void OW_PER_ISA(ow_contract_f32)(const ow_contraction_plan *plan);
void OW_PER_ISA(ow_contract_f64)(const ow_contraction_plan *plan);

#endif
