/* Joins the short rows of a sparse update into one long row, on which its loop is vectorised. */
#ifndef OW_SPARSE_JOIN_H
#define OW_SPARSE_JOIN_H

#include "walk.h"

#define OW_FIBONACCI 0x9e3779b9u
#define OW_MOST_JOINED 64

/* How many rows to join at a time, or 0 if this update is better done where its rows lie. */
int64_t ow_rows_per_join(const ow_walk *walk);

/* Updates the rows of `count` ids, except where an id may repeat an earlier one. Those are moved,
 * in order, to the start of `ids` and `positions`, and counted. The next OW_MOST_JOINED ids are
 * prefetched from. */
int64_t ow_update_joined(ow_walker *walker, int64_t *ids, int64_t *positions, int64_t count);

#endif
