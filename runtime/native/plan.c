/* Runs the steps of a plan. A step that fails has written nothing, and is handed to Python, which
 * runs it the general way or words the error. */
#include <string.h>

#include "run.h"

#define PAUSE_NANOSECONDS 50000000 /* so that Ctrl-C is noticed */
#define SHORTEST_LENGTH 2          /* below it, an axis broadcasts and many ops make exceptions */

void ow_start_plan(const ow_plan *plan, ow_location *locations) {
  for (int64_t i = 0; i < plan->location_count; i++) {
    const bool is_in_arena = plan->offsets[i] && !OW_EXACT_MEMORY;
    char *data = is_in_arena ? (char *)locations + plan->offsets[i] : (char *)plan->constants[i];
    locations[i] = (ow_location){.data = data, .bytes = -1};
  }
}

void ow_release_location(ow_location *location) {
  if (location->bytes < 0) return;
  ow_release_buffer(location->data, (size_t)location->bytes);
  *location = (ow_location){.length = location->length, .bytes = -1};
}

/* Fills in `data` for the slots of `call`, and gives buffers to the outputs that lack them. */
static bool find_data(const ow_step *step, const ow_call *call, ow_location *locations, char **data,
                      ow_sized_output **sized) {
  for (int i = 0; i < call->slot_count; i++) {
    const ow_slot *slot = &call->slots[i];
    ow_location *location = &locations[step->locations[i]];
    if (slot->role == OW_SIZED_OUTPUT) {
      if (!*sized) *sized = malloc((size_t)(call->slot_count - call->input_count) * sizeof **sized);
      if (!*sized) return false;
      data[i] = (char *)&(*sized)[i - call->input_count];
      continue;
    }
    if (slot->role == OW_OUTPUT && !location->data) {
      const int64_t bytes = slot->size * slot->itemsize;
      const int64_t length = slot->rank ? slot->shape[0] : 0;
      *location = (ow_location){ow_take_buffer((size_t)bytes), length, bytes};
      if (!location->data) return false;
    }
    data[i] = location->data;
  }
  return true;
}

static void keep_sized_outputs(const ow_step *step, const ow_call *call, ow_location *locations,
                               const ow_sized_output *sized) {
  for (int i = call->input_count; i < call->slot_count; i++, sized++)
    if (call->slots[i].role == OW_SIZED_OUTPUT)
      locations[step->locations[i]] = (ow_location){sized->data, sized->shape[0], sized->bytes};
}

static bool run_call(const ow_step *step, const ow_call *call, ow_location *locations,
                     char **data) {
  ow_sized_output *sized = NULL;
  ow_error error;
  const bool succeeded =
      find_data(step, call, locations, data, &sized) &&
      (step->group ? ow_run_fused(step->group, call, data) : ow_run(call, data, &error) == OW_OK);
  if (succeeded && sized) keep_sized_outputs(step, call, locations, sized);
  free(sized);
  return succeeded;
}

/* As Python computes them. False if there is no result in int64. */
static bool combine(ow_size_kind kind, int64_t *a, int64_t b) {
  switch (kind) {
    case OW_SIZE_ADD: return !__builtin_add_overflow(*a, b, a);
    case OW_SIZE_SUBTRACT: return !__builtin_sub_overflow(*a, b, a);
    case OW_SIZE_MULTIPLY: return !__builtin_mul_overflow(*a, b, a);
    case OW_SIZE_MIN: *a = *a < b ? *a : b; return true;
    case OW_SIZE_MAX: *a = *a > b ? *a : b; return true;
    case OW_SIZE_BROADCAST: *a = *a == 1 ? b : *a; return true;
    default: break;
  }
  if (b <= 0) return false;
  const int64_t rest = *a % b;
  *a = kind == OW_SIZE_DIVIDE ? *a / b - (rest < 0) : rest + (rest < 0 ? b : 0);
  return true;
}

static const int64_t *with_length(int64_t *copy, const int64_t *shape, int64_t rank,
                                  int64_t length) {
  memcpy(copy, shape, (size_t)rank * sizeof *shape);
  copy[0] = length;
  return copy;
}

/* Resizable tensors are contiguous, so their strides stay as they were prepared. */
static bool resize(ow_slot *slot, int64_t *shape, int64_t length) {
  const int64_t row = slot->size / slot->shape[0];
  slot->shape = with_length(shape, slot->shape, slot->rank, length);
  return !__builtin_mul_overflow(row, length, &slot->size) &&
         !__builtin_mul_overflow(slot->size, slot->itemsize, &slot->high);
}

/* False if Python must run the step. `shapes` has room for the iteration's and each slot's. */
static bool find_lengths(const ow_step *step, const ow_location *locations, ow_slot *slots,
                         ow_iteration *iteration, int64_t (*shapes)[OW_MAX_RANK], int64_t *stack) {
  for (int64_t i = 0; i < step->resizing->count; i++) {
    const ow_size_op op = step->resizing->code[i];
    if (op.kind <= OW_SIZE_LENGTH) {
      *stack++ = op.kind == OW_SIZE_NUMBER ? op.operand : locations[op.operand].length;
      continue;
    }
    const int64_t top = *--stack;
    bool holds = top >= SHORTEST_LENGTH;
    switch (op.kind) {
      case OW_SIZE_ZERO: holds = top == 0; break;
      case OW_SIZE_NONZERO: holds = top != 0; break;
      case OW_SIZE_NEGATIVE: holds = top < 0; break;
      case OW_SIZE_SLOT:
        if (op.operand < step->call->input_count)
          holds = holds && top == locations[step->locations[op.operand]].length;
        holds = holds && resize(&slots[op.operand], shapes[1 + op.operand], top);
        break;
      case OW_SIZE_ITERATION:
        iteration->shape = with_length(shapes[0], iteration->shape, iteration->rank, top);
        break;
      default: holds = combine(op.kind, stack - 1, top);
    }
    if (!holds) return false;
  }
  return true;
}

/* Runs a copy of the call that has the real lengths. */
static bool run_resized(const ow_step *step, ow_location *locations, char **data) {
  ow_call call = *step->call;
  const size_t count = (size_t)call.slot_count;
  const size_t numbers = (count + 1) * OW_MAX_RANK + (size_t)step->resizing->count;
  ow_slot *slots = malloc(count * sizeof *slots + numbers * sizeof(int64_t));
  if (!slots) return false;
  call.slots = memcpy(slots, call.slots, count * sizeof *slots);
  int64_t(*shapes)[OW_MAX_RANK] = (void *)(slots + count);
  ow_iteration iteration = call.walk ? *step->resizing->iteration : (ow_iteration){0};
  ow_walk *walk = NULL;
  const bool succeeded =
      find_lengths(step, locations, slots, &iteration, shapes, (int64_t *)(shapes + count + 1)) &&
      (!call.walk || (call.walk = walk = ow_plan_walk(slots, &iteration))) &&
      run_call(step, &call, locations, data);
  free(walk);
  free(slots);
  return succeeded;
}

static bool run_step(const ow_step *step, ow_location *locations, char **data) {
  const ow_call *call = step->call;
  if (!call) return false;
  if (!(step->resizing ? run_resized(step, locations, data)
                       : run_call(step, call, locations, data)))
    return false;
  for (int i = 0; i < step->release_count; i++)
    ow_release_location(&locations[step->locations[call->slot_count + i]]);
  return true;
}

bool ow_run_steps(const ow_plan *plan, ow_location *locations, int64_t *position, int64_t *times) {
  char **data = malloc((size_t)(plan->most_slots + 1) * sizeof *data);
  bool is_stuck = !data;
  const int64_t began = ow_nanoseconds();
  for (int64_t now = began; !is_stuck && *position < plan->step_count;) {
    if (times) times[2 * *position] = now;
    is_stuck = !run_step(&plan->steps[*position], locations, data);
    if (is_stuck) break;
    now = ow_nanoseconds();
    if (times) times[2 * *position + 1] = now;
    ++*position;
    if (now - began > PAUSE_NANOSECONDS) break;
  }
  free(data);
  return is_stuck;
}
