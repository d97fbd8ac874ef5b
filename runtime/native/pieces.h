/* Runs a call in pieces, so that the buffers for some of its tensors stay small.
 *
 * A piece is a box within the outer axes, which the tensors share, and has all of each tensor's
 * own axes. An output that repeats along an axis is summed along it. */
#ifndef OW_PIECES_H
#define OW_PIECES_H

#include "isa.h"

/* One tensor. */
typedef struct {
  ow_role role;
  ow_dtype dtype;
  char *data;     /* NULL for one to leave alone */
  int64_t size;   /* the elements that it stores */
  bool is_shared; /* it lacks the outer axes, so that each piece has all of it */
  int rank;       /* of its own axes */
  const int64_t *shape;
  const int64_t *strides; /* in bytes, along the outer axes and then its own */

  /* The rest is the driver's to set. */
  char *buffer; /* holds the piece, contiguous and in the compute type; NULL if none is needed */
  char *piece;  /* where the piece starts: in the buffer, or else in the tensor */
  bool is_summed;
  double *totals; /* the sums so far, where several pieces add to one element */
  size_t buffer_bytes;
  const char *loaded; /* what the buffer holds */
  int64_t loaded_positions;
} ow_part;

typedef struct ow_pieces ow_pieces;
typedef ow_status (*ow_visitor)(const ow_pieces *pieces, void *context);

struct ow_pieces {
  int isa, rank, part_count;
  const int64_t *shape; /* of the outer axes */
  ow_part *parts;
  int64_t lanes;     /* how many parts of one position can be computed apart, if known */
  bool is_whole;     /* there must be just one piece */
  bool is_dense;     /* the visitor takes only what is contiguous and in the compute type */
  int64_t *box;      /* set by the driver: the shape of the current piece */
  int64_t positions; /* and the product of that */
};

/* Visits at least one piece. They follow from the layouts alone, and so do the bits of each sum.
 * A piece's results are stored only if its visit succeeds. */
ow_status ow_run_pieces(ow_pieces *pieces, ow_visitor visit, void *context);

/* Returns the rank of a part's piece, whose shape it puts in `shape`. */
int ow_piece_shape(const ow_pieces *pieces, const ow_part *part, int64_t *shape);

#endif
