/* `use_locking`. Calls queue in order of arrival, and each waits only for earlier ones whose state
 * overlaps its own. So no wait is circular, nobody starves, and disjoint updates run together. */
#include <pthread.h>

#include "native.h"

static pthread_mutex_t queue_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_shrank = PTHREAD_COND_INITIALIZER;
static ow_lock *newest; /* `next` leads to the earlier ones */

static bool conflicts(const ow_lock *a, const ow_lock *b) {
  for (int i = 0; i < a->call->input_count; i++) {
    const ow_slot *ours = &a->call->slots[i];
    if (ours->role != OW_STATE) continue;
    for (int j = 0; j < b->call->input_count; j++) {
      const ow_slot *theirs = &b->call->slots[j];
      if (theirs->role == OW_STATE && ow_extents_overlap(ours, a->data[i], theirs, b->data[j]))
        return true;
    }
  }
  return false;
}

static bool must_wait(const ow_lock *lock) {
  for (const ow_lock *earlier = lock->next; earlier; earlier = earlier->next)
    if (conflicts(lock, earlier)) return true;
  return false;
}

void ow_acquire(ow_lock *lock) {
  pthread_mutex_lock(&queue_mutex);
  lock->next = newest;
  newest = lock;
  while (must_wait(lock)) pthread_cond_wait(&queue_shrank, &queue_mutex);
  pthread_mutex_unlock(&queue_mutex);
}

void ow_release(ow_lock *lock) {
  pthread_mutex_lock(&queue_mutex);
  ow_lock **link = &newest;
  while (*link && *link != lock) link = &(*link)->next;
  if (*link) *link = lock->next;
  pthread_cond_broadcast(&queue_shrank);
  pthread_mutex_unlock(&queue_mutex);
}

/* The threads that held locks do not exist in a forked child. */
static void forget_locks(void) {
  newest = NULL;
  pthread_mutex_init(&queue_mutex, NULL);
  pthread_cond_init(&queue_shrank, NULL);
}

__attribute__((constructor)) static void watch_for_fork(void) {
  pthread_atfork(NULL, NULL, forget_locks);
}
