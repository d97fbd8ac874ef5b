/* The copy driver. */
#ifndef OW_COPY_H
#define OW_COPY_H

#include "native.h"

/* The `copy` of ow_services. */
int ow_copy(ow_frame *frame, int64_t rank, const int64_t *shape, ow_view to, ow_view from);

/* A tensor that is not empty. */
typedef struct {
  int isa;
  ow_dtype dtype;
  int rank;
  const int64_t *shape, *strides; /* in bytes */
  const int64_t *rows; /* unless NULL, the stored position of each along the buffer's axis 0 */
} ow_staging;

/* Moves it between where it is stored and a contiguous buffer in its compute type. */
void ow_stage_tensor(const ow_staging *staging, char *stored, char *staged, bool stores);

#endif
