/* The reduction driver, and the loops that it runs. */
#ifndef OW_REDUCE_H
#define OW_REDUCE_H

#include "native.h"

/* A partial result. Floats have `real`; integers, whose bits wrap alike, have either other. */
typedef union {
  double real;
  int64_t integer;
  uint64_t natural;
} ow_partial;

/* One reduction of one type of term. `partials` is an array of ow_partial. */
typedef struct {
  /* Sets partials[r] from the r-th of `rows` rows that follow one another. */
  void (*rows)(void *partials, const void *terms, int64_t rows, int64_t n);
  /* Adds column j to partials[j]. Rows start `pitch` terms apart. */
  void (*columns)(void *partials, const void *terms, int64_t rows, int64_t n, int64_t pitch);
} ow_fold;

/* How one dtype is reduced. */
typedef struct ow_reducer {
  const ow_fold *folds; /* by ow_reduction */
  ow_dtype partial_dtype;
  ow_partial lowest, highest;
  void (*widen)(void *terms, const void *stored, int64_t n); /* NULL if it is a type of term */
  void (*narrow)(void *stored, const ow_partial *partials, int64_t n);
} ow_reducer;

/* The `reduce` of ow_services. `reducers` is indexed by ow_dtype. */
int ow_reduce(const ow_reducer *reducers, ow_frame *frame, ow_reduction reduction,
              const ow_tensor *input, uint64_t axes, const ow_tensor *output);

/* Sums floats along `axes`, adds `carried` unless that is NULL, and stores that at `to`, which may
 * be where `carried` is. False when memory has run out. */
bool ow_sum(const ow_reducer *reducers, const ow_tensor *terms, uint64_t axes,
            const double *carried, void *to, ow_dtype to_dtype);

#endif
