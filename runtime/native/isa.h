/* The drivers' own vector code, which is compiled once per instruction set. */
#ifndef OW_ISA_H
#define OW_ISA_H

#include "native.h"
#include "reduce.h"

/* A tile of an operand, as it is stored and as a loop wants it. Distances are in bytes. */
typedef struct {
  int64_t rows, n;
  char *stored;
  int64_t step, stride; /* between stored rows, and between stored elements */
  char *staged;
  int64_t pitch; /* between staged rows */
} ow_transfer;

typedef struct {
  void (*load)(const ow_transfer *tile);
  void (*store)(const ow_transfer *tile);
} ow_stager;

typedef struct {
  const ow_stager *stagers; /* by ow_dtype */
  const ow_reducer *reducers; /* likewise */
  bool (*ids_in_range)(const void *ids, ow_dtype dtype, int64_t count, int64_t row_count);
  void (*contract)(const ow_contraction *contraction);
} ow_routines;

const ow_routines *ow_isa_routines(int isa);

#endif
