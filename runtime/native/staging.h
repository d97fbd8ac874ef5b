/* Moves a whole tensor between where it is stored and a contiguous buffer in its compute type. */
#ifndef OW_STAGING_H
#define OW_STAGING_H

#include "native.h"

/* A tensor that is not empty. */
typedef struct {
  int isa;
  ow_dtype dtype;
  int rank;
  const int64_t *shape, *strides; /* in bytes */
  const int64_t *rows; /* unless NULL, the stored position of each along the buffer's axis 0 */
} ow_staging;

/* It is threaded, and cannot fail. */
void ow_stage_tensor(const ow_staging *staging, char *stored, char *staged, bool stores);

#endif
