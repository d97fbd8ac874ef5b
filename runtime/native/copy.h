/* The copy driver. */
#ifndef OW_COPY_H
#define OW_COPY_H

#include "native.h"

/* The `copy` of ow_services. */
int ow_copy(ow_frame *frame, int64_t rank, const int64_t *shape, ow_view to, ow_view from);

#endif
