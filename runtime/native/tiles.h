/* Runs the stages of loop nests. */
#ifndef OW_TILES_H
#define OW_TILES_H

#include "include/ow_stage.h"
#include "native.h"

/* The `tiles` service. Its memory is scratch of the frame, which the caller may then release. */
int ow_run_stage(ow_frame *frame, const ow_stage *stage);

/* Both cover the elements [begin, end). The partial results lie `pitch` bytes apart. */
void ow_start_total(const ow_total *total, void *partial, int64_t begin, int64_t end);
void ow_merge_total(const ow_total *total, const char *partials, int64_t pitch, int64_t count,
                    int64_t begin, int64_t end);

#endif
