/* Runs several element-wise kernels as one. The dense walker brings tiles that fit the first-level
 * cache to a loop, which here applies each member's own loop in turn. What only members read
 * stays in the thread's scratch. */
#include <stdalign.h>

#include "run.h"
#include "walk.h"

#define ROUNDING_RUN 256

typedef struct {
  alignas(OW_CACHE_LINE) char params[OW_MAX_MEMBERS][OW_PARAMS_BYTES];
  const ow_step *step;
  const ow_walk *walk;
  int64_t tile_capacity;
} group;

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

static void run_member(const group *self, int number, const ow_block *tile, ow_block *block) {
  const ow_member *member = &self->step->members[number];
  for (int k = 0; k < member->port_count; k++) {
    const ow_port *port = &member->ports[k];
    if (port->operand >= 0) {
      block->data[k] = tile->data[port->operand];
      block->step[k] = tile->step[port->operand];
    } else {
      block->data[k] = tile->scratch + port->offset * self->tile_capacity;
      block->step[k] = tile->n * port->compute_size;
    }
  }
  block->params = self->params[number];
  ((const ow_entry *)member->call->body.entry)->loop(block);
  for (int k = 0; k < member->port_count; k++)
    if (member->ports[k].rounds_to >= 0)
      round_rows(&self->walk->routines->stagers[member->ports[k].rounds_to], block, k);
}

static void run_members(const ow_block *tile) {
  const group *self = tile->params;
  ow_block block;
  block.rows = tile->rows;
  block.n = tile->n;
  block.ids = block.positions = NULL;
  block.scratch = NULL;
  for (int number = 0; number < self->step->member_count; number++)
    run_member(self, number, tile, &block);
}

/* Checks a member's `requires`, which mention only scalars, and runs its prologue. */
static bool start_member(const ow_member *member, char *const *group_data, void *params) {
  const ow_call *call = member->call;
  char *data[OW_MAX_OPERANDS] = {0};
  for (int i = 0; i < call->input_count; i++)
    if (member->slots[i] >= 0) data[i] = group_data[member->slots[i]];
  ow_error error;
  if (call->check.entry && ow_run_check(call, data, &error) != OW_OK) return false;
  const ow_entry *entry = call->body.entry;
  ow_value scalars[OW_MAX_SCALARS];
  ow_read_scalars(call, &call->body, data, scalars);
  if (entry->prologue) entry->prologue(scalars, params);
  return true;
}

bool ow_run_fused(const ow_step *step, const ow_call *call, char *const *data) {
  static const ow_entry entry = {.loop = run_members};
  const ow_walk *walk = call->walk;
  group self;
  self.step = step;
  self.walk = walk;
  self.tile_capacity = ow_tile_capacity(walk);
  for (int number = 0; number < step->member_count; number++)
    if (!start_member(&step->members[number], data, self.params[number])) return false;
  ow_pass pass = {
      .walk = walk,
      .entry = &entry,
      .data = data,
      .params = &self,
      .threads = ow_threads_for(walk->tile_count, walk->work),
  };
  pass.workspace = ow_allocate_workspace(walk, pass.threads);
  if (!pass.workspace) return false;
  ow_dense_pass(&pass);
  free(pass.workspace);
  return true;
}
