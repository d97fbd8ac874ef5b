/* Runs several element-wise kernels as one. The dense walker brings tiles that fit the first-level
 * cache to a loop, which here applies each member's own loop in turn. What only members read
 * stays in the thread's scratch. Once the group is compiled, the tiles go to that one loop. */
#include <stdalign.h>

#include "run.h"
#include "walk.h"

#define ROUNDING_RUN 256
#define WORK_PER_RUN 65536 /* so that a small group is compiled after some thousands of runs */

typedef struct {
  alignas(OW_CACHE_LINE) char params[OW_MAX_MEMBERS][OW_PARAMS_BYTES];
  const ow_group *group;
  const ow_walk *walk;
  int64_t tile_capacity;
  int64_t prefetched; /* the elements of the next tile that each member fetches */
} run;

/* A 16-bit result reaches the next member as if it had been stored and loaded. */
static void round_rows(const ow_stager *stager, const ow_block *block, int k) {
  uint16_t stored[ROUNDING_RUN];
  ow_transfer run = {.rows = 1, .stored = (char *)stored, .stride = sizeof *stored};
  for (int64_t row = 0; row < block->rows; row++)
    for (int64_t done = 0; done < block->n; done += run.n) {
      run.n = ow_smaller(ROUNDING_RUN, block->n - done);
      run.staged = block->data[k] + row * block->step[k] + done * (int64_t)sizeof(float);
      stager->store(&run);
      stager->load(&run);
    }
}

static void aim_block(const run *self, int number, const ow_block *tile, ow_block *block) {
  const ow_member *member = &self->group->members[number];
  const int64_t capacity = self->tile_capacity, n = tile->n;
  block->params = self->params[number];
  block->rows = tile->rows;
  block->n = n;
  block->ids = block->positions = NULL;
  block->scratch = NULL;
  for (int k = 0; k < member->port_count; k++) {
    const ow_port port = member->ports[k];
    const bool is_temporary = port.operand < 0;
    block->data[k] =
        is_temporary ? tile->scratch + port.offset * capacity : tile->data[port.operand];
    block->step[k] = is_temporary ? n * port.compute_size : tile->step[port.operand];
  }
}

/* The operands that stream through memory, and where the next tile of each is likely to start. */
typedef struct {
  int count;
  struct {
    uintptr_t next;
    int64_t share; /* the bytes to fetch for each member */
  } of[OW_MAX_FUSED_OPERANDS];
} streams;

static void find_streams(const run *self, const ow_block *tile, streams *found) {
  const ow_walk *walk = self->walk;
  found->count = 0;
  for (int k = 0; walk->tile_count > 1 && k < walk->operand_count; k++) {
    if (walk->operands[k].is_staged || (tile->rows > 1 && tile->step[k] == 0)) continue;
    const int64_t bytes = tile->rows * tile->n * walk->operands[k].itemsize;
    found->of[found->count].next = (uintptr_t)tile->data[k] + (uintptr_t)bytes;
    found->of[found->count++].share = self->prefetched * walk->operands[k].itemsize;
  }
}

/* Only the first and last members touch memory, which would otherwise idle during the others. */
static void prefetch_share(streams *ahead) {
  for (int k = 0; k < ahead->count; k++) {
    uintptr_t line = ahead->of[k].next;
    const uintptr_t end = line + (uintptr_t)ahead->of[k].share;
    for (; line < end; line += OW_CACHE_LINE) __builtin_prefetch((const void *)line, 0, 2);
    ahead->of[k].next = line;
  }
}

/* The blocks are all written first: a loop that reads one just written waits for every store. */
static void run_members(const ow_block *tile) {
  const run *self = tile->params;
  const int count = self->group->member_count;
  ow_block blocks[OW_MAX_MEMBERS];
  streams ahead;
  find_streams(self, tile, &ahead);
  for (int number = 0; number < count; number++) aim_block(self, number, tile, &blocks[number]);
  for (int number = 0; number < count; number++) {
    const ow_member *member = &self->group->members[number];
    prefetch_share(&ahead);
    ((const ow_entry *)member->call->body.entry)->loop(&blocks[number]);
    for (int k = 0; k < member->port_count; k++) {
      const int dtype = member->ports[k].rounds_to;
      if (dtype >= 0) round_rows(&self->walk->routines->stagers[dtype], &blocks[number], k);
    }
  }
}

/* Checks a member's `requires`, which mention only scalars, and reads its kernel's scalars. */
static bool start_member(const ow_member *member, char *const *group_data, ow_value *scalars) {
  const ow_call *call = member->call;
  char *data[OW_MAX_FUSED_OPERANDS] = {0};
  for (int i = 0; i < call->input_count; i++)
    if (member->slots[i] >= 0) data[i] = group_data[member->slots[i]];
  ow_error error;
  if (call->check.entry && ow_run_check(call, data, &error) != OW_OK) return false;
  ow_read_scalars(call, &call->body, data, scalars);
  return true;
}

/* Threads that count at once may lose a run, which only puts the compiling off. */
static void count_work(ow_group *group, const ow_walk *walk) {
  double work;
  __atomic_load(&group->work, &work, __ATOMIC_RELAXED);
  work += walk->work + WORK_PER_RUN;
  __atomic_store(&group->work, &work, __ATOMIC_RELAXED);
}

bool ow_run_fused(ow_group *group, const ow_call *call, char *const *data) {
  static const ow_entry in_turn = {.loop = run_members};
  const ow_entry *compiled = __atomic_load_n(&group->entry, __ATOMIC_ACQUIRE);
  const ow_walk *walk = call->walk;
  run self;
  ow_value scalars[OW_MAX_SCALARS], *next = scalars; /* a compiled kernel takes all, in order */
  for (int number = 0; number < group->member_count; number++) {
    const ow_function *body = &group->members[number].call->body;
    const ow_entry *entry = body->entry;
    if (!start_member(&group->members[number], data, next)) return false;
    if (compiled)
      next += body->scalar_count;
    else if (entry->prologue)
      entry->prologue(scalars, self.params[number]);
  }
  ow_error error;
  if (compiled) {
    if (compiled->prologue) compiled->prologue(scalars, self.params[0]);
    return ow_run_walk(compiled, walk, self.params[0], data, &error) == OW_OK;
  }
  self.group = group;
  self.walk = walk;
  self.tile_capacity = ow_tile_capacity(walk);
  self.prefetched = self.tile_capacity / group->member_count;
  count_work(group, walk);
  return ow_run_walk(&in_turn, walk, &self, data, &error) == OW_OK;
}
