/* Runs the steps of a plan. A step that fails has written nothing, and is handed to Python, which
 * runs it the general way or words the error. */
#include <string.h>

#include "run.h"

#define PAUSE_NANOSECONDS 50000000 /* so that Ctrl-C is noticed */
#define SHORTEST_LENGTH 2          /* below it, an axis broadcasts and many ops make exceptions */
#define LONGEST_LENGTH INT32_MAX

void ow_start_plan(const ow_plan *plan, ow_cell *cells) {
  for (int64_t i = 0; i < plan->cell_count; i++) {
    const bool is_in_arena = plan->offsets[i] && !OW_EXACT_MEMORY;
    char *data = is_in_arena ? (char *)cells + plan->offsets[i] : (char *)plan->constants[i];
    cells[i] = (ow_cell){.data = data, .bytes = -1};
  }
}

void ow_release_cell(ow_cell *cell) {
  if (cell->bytes < 0) return;
  ow_release_buffer(cell->data, (size_t)cell->bytes);
  *cell = (ow_cell){.bytes = -1};
}

/* Fills in `data` for the slots of `call`, and gives buffers to the outputs that lack them. */
static bool find_data(const ow_step *step, const ow_call *call, ow_cell *cells, char **data,
                      ow_sized_output **sized) {
  for (int i = 0; i < call->slot_count; i++) {
    const ow_slot *slot = &call->slots[i];
    ow_cell *cell = &cells[step->cells[i]];
    if (slot->role == OW_SIZED_OUTPUT) {
      if (!*sized) *sized = malloc((size_t)(call->slot_count - call->input_count) * sizeof **sized);
      if (!*sized) return false;
      data[i] = (char *)&(*sized)[i - call->input_count];
      continue;
    }
    if (slot->role == OW_OUTPUT && !cell->data) {
      const int64_t bytes = slot->size * slot->itemsize;
      *cell = (ow_cell){ow_take_buffer((size_t)bytes), slot->rank ? slot->shape[0] : 0, bytes};
      if (!cell->data) return false;
    }
    data[i] = cell->data;
  }
  return true;
}

static void keep_sized_outputs(const ow_step *step, const ow_call *call, ow_cell *cells,
                               const ow_sized_output *sized) {
  for (int i = call->input_count; i < call->slot_count; i++, sized++)
    if (call->slots[i].role == OW_SIZED_OUTPUT)
      cells[step->cells[i]] = (ow_cell){sized->data, sized->shape[0], sized->bytes};
}

static bool run_call(const ow_step *step, const ow_call *call, ow_cell *cells, char **data) {
  ow_sized_output *sized = NULL;
  ow_error error;
  const bool succeeded =
      find_data(step, call, cells, data, &sized) &&
      (step->group ? ow_run_fused(step->group, call, data) : ow_run(call, data, &error) == OW_OK);
  if (succeeded && sized) keep_sized_outputs(step, call, cells, sized);
  free(sized);
  return succeeded;
}

/* The length that all the open inputs have, or -1 if they differ. */
static int64_t common_length(const ow_step *step, const ow_cell *cells) {
  int64_t length = -1;
  for (int i = 0; i < step->call->input_count; i++) {
    if (!step->resizing->is_open[i]) continue;
    const int64_t own = cells[step->cells[i]].length;
    if (length >= 0 && own != length) return -1;
    length = own;
  }
  return length;
}

static const int64_t *with_length(int64_t *copy, const int64_t *shape, int64_t rank,
                                  int64_t length) {
  memcpy(copy, shape, (size_t)rank * sizeof *shape);
  copy[0] = length;
  return copy;
}

/* Runs a copy of the call that has the real length. Open tensors are contiguous, so their strides
 * stay as they were prepared. */
static bool run_resized(const ow_step *step, ow_cell *cells, char **data) {
  const int64_t length = common_length(step, cells);
  if (length < SHORTEST_LENGTH || length > LONGEST_LENGTH) return false;
  ow_call call = *step->call;
  ow_slot *slots = malloc((size_t)call.slot_count * (sizeof *slots + sizeof(int64_t[OW_MAX_RANK])));
  if (!slots) return false;
  int64_t *shapes = (int64_t *)(slots + call.slot_count);
  for (int i = 0; i < call.slot_count; i++) {
    ow_slot *slot = &slots[i];
    *slot = call.slots[i];
    if (!step->resizing->is_open[i]) continue;
    slot->size = slot->size / slot->shape[0] * length;
    slot->high = slot->size * slot->itemsize;
    slot->shape = with_length(shapes, slot->shape, slot->rank, length);
    shapes += slot->rank;
  }
  call.slots = slots;
  ow_walk *walk = NULL;
  if (call.walk) {
    int64_t shape[OW_MAX_RANK];
    ow_iteration iteration = *step->resizing->iteration;
    iteration.shape = with_length(shape, iteration.shape, iteration.rank, length);
    call.walk = walk = ow_plan_walk(slots, &iteration);
  }
  const bool succeeded = (walk || !step->call->walk) && run_call(step, &call, cells, data);
  free(walk);
  free(slots);
  return succeeded;
}

static bool run_step(const ow_step *step, ow_cell *cells, char **data) {
  const ow_call *call = step->call;
  if (!call) return false;
  if (!(step->resizing ? run_resized(step, cells, data) : run_call(step, call, cells, data)))
    return false;
  for (int i = 0; i < step->release_count; i++)
    ow_release_cell(&cells[step->cells[call->slot_count + i]]);
  return true;
}

bool ow_run_steps(const ow_plan *plan, ow_cell *cells, int64_t *position, int64_t *times) {
  char **data = malloc((size_t)(plan->most_slots + 1) * sizeof *data);
  bool is_stuck = !data;
  const int64_t began = ow_nanoseconds();
  for (int64_t now = began; !is_stuck && *position < plan->step_count;) {
    if (times) times[2 * *position] = now;
    is_stuck = !run_step(&plan->steps[*position], cells, data);
    if (is_stuck) break;
    now = ow_nanoseconds();
    if (times) times[2 * *position + 1] = now;
    ++*position;
    if (now - began > PAUSE_NANOSECONDS) break;
  }
  free(data);
  return is_stuck;
}
