/* The nest driver, and its sparse form. */
#ifndef OW_NEST_DRIVER_H
#define OW_NEST_DRIVER_H

#include "pieces.h"

/* A call of a nest, with its sizes read. */
typedef struct {
  const ow_call *call;
  char *const *data;
  ow_error *error;
  const int64_t *leading; /* the shape of the leading axes */
  ow_part *parts;         /* one for each operand */
} ow_nest_call;

ow_status ow_run_dense_nest(const ow_nest_call *self);
ow_status ow_run_sparse_nest(const ow_nest_call *self);

#endif
