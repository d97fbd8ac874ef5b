/* Memory for outputs and scratch. Touching fresh pages costs more than most kernels do, so a few
 * large buffers are kept when they are freed. */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE /* for madvise */
#endif

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "native.h"

#define HUGE_PAGE_WORTHY_BYTES (4 << 20)
#define SPARE_COUNT 32
#define SPARE_BYTES (128 << 20)
#define SIZES_PER_DOUBLING 8

typedef struct {
  void *data;
  size_t capacity;
} buffer;

/* A thread that finds the spares in use goes to the C library, so nobody waits. */
static atomic_bool is_in_use;
static buffer spares[SPARE_COUNT]; /* oldest first */
static int spare_count;
static size_t spare_bytes;

/* Sizes are rounded up, so that a buffer also serves batches that differ a little. */
static size_t capacity_for(size_t bytes) {
  if (OW_EXACT_MEMORY && bytes > 0) return bytes;
  size_t unit = OW_CACHE_LINE;
  while (bytes / unit >= 2 * SIZES_PER_DOUBLING) unit *= 2;
  return (size_t)ow_larger(1, ow_divide_up((int64_t)bytes, (int64_t)unit)) * unit;
}

static bool is_worth_keeping(size_t capacity) {
  return !OW_EXACT_MEMORY && capacity >= OW_LARGE_BYTES && capacity <= SPARE_BYTES;
}

static void *take_spare(int i) {
  const buffer taken = spares[i];
  memmove(&spares[i], &spares[i + 1], (size_t)(--spare_count - i) * sizeof *spares);
  spare_bytes -= taken.capacity;
  return taken.data;
}

/* Huge buffers start on a page, as variables do, so that a variable can adopt one. */
static void *allocate_fresh(size_t capacity) {
  const bool is_huge = capacity >= HUGE_PAGE_WORTHY_BYTES;
  void *data;
  if (posix_memalign(&data, is_huge ? (size_t)sysconf(_SC_PAGESIZE) : OW_CACHE_LINE, capacity) != 0)
    return NULL;
#ifdef MADV_HUGEPAGE
  if (is_huge) madvise(data, capacity, MADV_HUGEPAGE);
#endif
  return data;
}

/* For when memory has run out. Returns whether there were any. */
static bool free_spares(void) {
  if (atomic_exchange(&is_in_use, true)) return false;
  const bool had_spares = spare_count > 0;
  while (spare_count > 0) free(take_spare(0));
  is_in_use = false;
  return had_spares;
}

void *ow_take_buffer(size_t bytes) {
  if (bytes > INT64_MAX / 2) return NULL;
  const size_t capacity = capacity_for(bytes);
  void *data = NULL;
  if (is_worth_keeping(capacity) && !atomic_exchange(&is_in_use, true)) {
    for (int i = spare_count - 1; i >= 0 && !data; i--) /* the newest is likeliest to be in cache */
      if (spares[i].capacity == capacity) data = take_spare(i);
    is_in_use = false;
  }
  if (!data) data = allocate_fresh(capacity);
  return data || !free_spares() ? data : allocate_fresh(capacity);
}

void *ow_resize_buffer(void *data, size_t bytes) { return realloc(data, capacity_for(bytes)); }

void ow_release_buffer(void *data, size_t bytes) {
  const size_t capacity = capacity_for(bytes);
  /* A buffer that was resized may have lost its alignment. */
  const bool is_reusable = data && is_worth_keeping(capacity) && !((uintptr_t)data % OW_CACHE_LINE);
  if (!is_reusable || atomic_exchange(&is_in_use, true)) {
    free(data);
    return;
  }
  while (spare_count == SPARE_COUNT || spare_bytes + capacity > SPARE_BYTES) free(take_spare(0));
  spares[spare_count++] = (buffer){data, capacity};
  spare_bytes += capacity;
  is_in_use = false;
}

/* The thread that was changing the list does not exist in a forked child, and will never finish. */
static void forget_spares_in_use(void) {
  if (!is_in_use) return;
  spare_count = 0;
  spare_bytes = 0;
  is_in_use = false;
}

__attribute__((constructor)) static void watch_for_fork(void) {
  pthread_atfork(NULL, NULL, forget_spares_in_use);
}
