/* A contraction, as the loops that run it. contract_isa.c plans, and contract.inc runs. */
#ifndef OW_CONTRACT_PLAN_H
#define OW_CONTRACT_PLAN_H

#include "include/ow_contract.h"
#include "include/ow_loop.h"

#ifdef __AVX2__
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#define TILE_ROWS 6     /* with two vectors each, they fill the registers */
#define BLOCK_ROWS 96   /* that share one packed panel of `b` */
#define CHUNK_TERMS 256 /* the most that one register adds up */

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
