/* A stage of a loop nest: the axes that the runtime cuts into tiles, and the memory of each tile.
 * Counts are doubles, so that a product of sizes cannot overflow. */
#ifndef OW_STAGE_H
#define OW_STAGE_H

#include <stdbool.h>

#include "ow_abi.h"

#define OW_MAX_TILED 8
#define OW_SHORT_ROW 64 /* a vector axis of at most this size is never cut */

typedef enum {
  OW_APART,   /* its tiles write different elements */
  OW_SUMMED,  /* its tiles meet in a total */
  OW_IN_ORDER /* a scan's: a tile has all of it, and walks it in chunks of `extent` */
} ow_tiling;

typedef struct {
  int64_t size;
  int64_t least; /* a shorter tile would be slow */
  ow_tiling tiling;
  bool is_vector; /* the innermost loops run along it */
} ow_tiled_axis;

typedef enum { OW_ONCE, OW_AROUND_STEPS, OW_AROUND_CHUNKS } ow_repeat;

/* A thread's scratch: `bytes` for each position of a tile along the axes whose bits are set. A scan
 * keeps that much before and after each step of a chunk, or each chunk. */
typedef struct {
  double bytes;
  uint32_t axes;
  ow_repeat repeat;
} ow_tile_buffer;

/* A reduction over tiles. Each tile combines its terms with a partial result. */
typedef struct {
  void *result; /* NULL if it is not wanted */
  double count;
  ow_dtype dtype;
  ow_reduction reduction;
  bool is_wide; /* the partial results of this float32 sum are doubles */
} ow_total;

typedef struct {
  int64_t begin[OW_MAX_TILED], end[OW_MAX_TILED];
  int64_t extent[OW_MAX_TILED]; /* of the longest tile, which scratch is laid out for */
  void *const *buffers, *const *partials;
} ow_tile;

struct ow_stage {
  void (*run)(const ow_frame *frame, void *const *stored, const ow_tile *tile);
  void *const *stored; /* the values that are kept from one stage to another */
  double work;         /* in additions */
  int axis_count, buffer_count, footprint_count, total_count;
  const ow_tiled_axis *axes; /* the first is cut first */
  const ow_tile_buffer *buffers;
  const ow_tile_buffer *footprints; /* what a tile's loops keep coming back to */
  const ow_total *totals;
};

#endif
