/* Each thread starts on its own range of a job, so that repeated calls find their data in the same
 * core's cache, and then helps with the others. Nobody waits for a worker that has not joined. */
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif

#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <time.h>

#include "fp_mode.h"

#define MIN_WORK_PER_THREAD (5 * OW_WORK_PER_MICROSECOND)
#define CHUNKS_PER_THREAD 16
#define SPIN_NANOSECONDS 200000 /* long enough to bridge the Python between two calls */
#define SPINS_PER_YIELD 64
#define GATE_OPEN (1u << 31)

typedef struct {
  alignas(OW_CACHE_LINE) _Atomic int64_t next;
  int64_t end;
} range;

typedef struct {
  alignas(OW_CACHE_LINE) atomic_bool is_invited;
  atomic_bool is_asleep;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
} worker;

/* Written only by the holder of `is_busy`, while the gate is closed and nobody is inside. */
static struct {
  ow_task task;
  void *context;
  ow_fp_mode fp_mode;
  int threads;
  int64_t chunk;
  range ranges[OW_MAX_THREADS];
} job;

static alignas(OW_CACHE_LINE) atomic_uint gate; /* GATE_OPEN, plus the workers inside the job */
static atomic_bool is_busy;
static atomic_int thread_count = 1;
static worker workers[OW_MAX_THREADS]; /* by thread number, so the first is unused */
static int started = 1;

/* Another library's OpenMP runtime, whose threads serve this caller's jobs in place of ours. */
static _Thread_local const ow_team *borrowed;
static bool is_forked; /* an OpenMP runtime would wait for the parent's threads */

void ow_borrow_team(const ow_team *team) { borrowed = is_forked ? NULL : team; }

void ow_set_thread_count(int count) { thread_count = count; }

int ow_thread_count(void) { return thread_count; }

int ow_threads_for(int64_t count, double work) {
  const int64_t most = ow_smaller(thread_count, count);
  const double worthwhile = work / MIN_WORK_PER_THREAD;
  return (int)ow_larger(1, worthwhile < (double)most ? (int64_t)worthwhile : most);
}

static void take_part(int thread) {
  for (int finished = 0; finished < job.threads;) {
    range *source = &job.ranges[(thread + finished) % job.threads];
    const int64_t begin = atomic_fetch_add_explicit(&source->next, job.chunk, memory_order_relaxed);
    if (begin >= source->end) finished++;
    else job.task(job.context, thread, begin, ow_smaller(begin + job.chunk, source->end));
  }
}

/* Yields now and then, since the thread being waited for may need this core. */
static void spin(unsigned turn) {
  if (turn % SPINS_PER_YIELD == 0) sched_yield();
#if defined(__x86_64__)
  _mm_pause();
#else
  __asm__ volatile("yield");
#endif
}

int64_t ow_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void sleep_until_invited(worker *self) {
  pthread_mutex_lock(&self->mutex);
  self->is_asleep = true;
  while (!self->is_invited) pthread_cond_wait(&self->wake, &self->mutex);
  self->is_asleep = false;
  pthread_mutex_unlock(&self->mutex);
}

static void await_invitation(worker *self) {
  const int64_t deadline = ow_nanoseconds() + SPIN_NANOSECONDS;
  for (unsigned turn = 1; !self->is_invited; turn++) {
    spin(turn);
    if (turn % SPINS_PER_YIELD == 0 && ow_nanoseconds() > deadline) sleep_until_invited(self);
  }
  self->is_invited = false;
}

static void invite(worker *guest) {
  guest->is_invited = true;
  if (!guest->is_asleep) return;
  pthread_mutex_lock(&guest->mutex); /* once we have had it, the guest is really waiting */
  pthread_mutex_unlock(&guest->mutex);
  pthread_cond_signal(&guest->wake);
}

static bool enter_job(void) {
  unsigned seen = gate;
  while (seen & GATE_OPEN)
    if (atomic_compare_exchange_weak(&gate, &seen, seen + 1)) return true;
  return false;
}

static void *serve(void *argument) {
  worker *self = argument;
  const int thread = (int)(self - workers);
  for (;;) {
    await_invitation(self);
    if (!enter_job()) continue;
    if (thread < job.threads) { /* a late worker may have entered a later, smaller job */
      ow_set_fp_mode(job.fp_mode);
      take_part(thread);
    }
    gate--;
  }
  return NULL;
}

/* Returns how many of the `wanted` threads exist, the caller included. */
static int start_workers(int wanted) {
  if (started >= wanted) return wanted;
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous); /* signals belong to the host's threads */
  for (; started < wanted; started++) {
    worker *recruit = &workers[started];
    recruit->is_invited = false;
    recruit->is_asleep = false;
    pthread_mutex_init(&recruit->mutex, NULL);
    pthread_cond_init(&recruit->wake, NULL);
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve, recruit) != 0) break;
    pthread_detach(thread);
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return started;
}

static void divide(int threads, int64_t count) {
  const int64_t each = count / threads, extra = count % threads;
  job.threads = threads;
  job.chunk = ow_larger(1, each / CHUNKS_PER_THREAD);
  int64_t begin = 0;
  for (int thread = 0; thread < threads; thread++) {
    atomic_store_explicit(&job.ranges[thread].next, begin, memory_order_relaxed);
    begin += each + (thread < extra);
    job.ranges[thread].end = begin;
  }
}

static void serve_in_team(void *team) {
  const int thread = ((const ow_team *)team)->thread_number();
  if (thread >= job.threads) return;
  const ow_fp_mode own_mode = ow_get_fp_mode();
  ow_set_fp_mode(job.fp_mode);
  take_part(thread);
  ow_set_fp_mode(own_mode);
}

void ow_parallel(int threads, int64_t count, ow_task task, void *context) {
  if (threads == 1 || atomic_exchange(&is_busy, true)) {
    if (count > 0) task(context, 0, 0, count);
    return;
  }
  divide(borrowed ? threads : start_workers(threads), count);
  job.task = task;
  job.context = context;
  job.fp_mode = ow_get_fp_mode();
  if (borrowed) { /* the whole team, since OpenMP ends the threads that a smaller one leaves out */
    borrowed->parallel(serve_in_team, (void *)borrowed, 0, 0);
    is_busy = false;
    return;
  }
  gate = GATE_OPEN;
  for (int thread = 1; thread < job.threads; thread++) invite(&workers[thread]);
  take_part(0);
  gate &= ~GATE_OPEN;
  for (unsigned turn = 1; gate != 0; turn++) spin(turn);
  is_busy = false;
}

/* A forked child has none of the workers, and none of the other callers. */
static void forget_workers(void) {
  is_forked = true;
  started = 1;
  gate = 0;
  is_busy = false;
}

__attribute__((constructor)) static void watch_for_fork(void) {
  pthread_atfork(NULL, NULL, forget_workers);
}
