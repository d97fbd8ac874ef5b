/* The thread pool. */
#ifndef OW_POOL_H
#define OW_POOL_H

#include "native.h"

/* Work is counted as RowKernel.cost counts it: in additions, within a vectorised loop. */
#define OW_WORK_PER_MICROSECOND 1e5
#define OW_WORK_PER_ACCESS 4 /* loading or storing an element */

/* Covers the items [begin, end). Threads are numbered from 0, which is the caller. */
typedef void (*ow_task)(void *context, int thread, int64_t begin, int64_t end);

/* How many threads are worth using on `count` items that come to `work` in all. */
int ow_threads_for(int64_t count, double work);

/* Covers the items [0, count) on at most `threads` threads, all in the caller's floating-point
 * mode. A caller that finds the pool in use does all the work itself. */
void ow_parallel(int threads, int64_t count, ow_task task, void *context);

#endif
