/* Runs the steps of a plan. A step that fails has written nothing, and is handed to Python, which
 * runs it the general way or words the error. */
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

typedef struct {
  const ow_step *step;
  ow_location *locations;
  char **data;
} running;

/* An ow_use, which gives NULL if the call fails. */
static void *run_call(const ow_call *call, void *context) {
  const ow_step *step = ((running *)context)->step;
  ow_location *locations = ((running *)context)->locations;
  char **data = ((running *)context)->data;
  ow_sized_output *sized = NULL;
  ow_error error;
  const bool succeeded =
      find_data(step, call, locations, data, &sized) &&
      (step->group ? ow_run_fused(step->group, call, data) : ow_run(call, data, &error) == OW_OK);
  if (succeeded && sized) keep_sized_outputs(step, call, locations, sized);
  free(sized);
  return succeeded ? context : NULL;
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

/* False if Python must run the step. `lengths` is as in ow_new_sizes. */
static bool find_lengths(const ow_step *step, const ow_location *locations, int64_t *lengths,
                         int64_t *stack) {
  for (int64_t i = 0; i < step->code_length; i++) {
    const ow_size_op op = step->code[i];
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
        if (op.operand >= 0 && op.operand < step->call->input_count)
          holds = holds && top == locations[step->locations[op.operand]].length;
        lengths[op.operand] = top;
        break;
      default: holds = combine(op.kind, stack - 1, top);
    }
    if (!holds) return false;
  }
  return true;
}

/* Runs a copy of the call that has the real lengths. */
static bool run_resized(running *self) {
  const ow_step *step = self->step;
  const int64_t count = 1 + step->call->slot_count;
  int64_t *numbers = calloc((size_t)(count + step->code_length), sizeof *numbers);
  const bool succeeded =
      numbers && find_lengths(step, self->locations, numbers + 1, numbers + count) &&
      ow_with_sizes(step->call, &(ow_new_sizes){.lengths = numbers + 1}, run_call, self);
  free(numbers);
  return succeeded;
}

static bool run_step(const ow_step *step, ow_location *locations, char **data) {
  const ow_call *call = step->call;
  running self = {step, locations, data};
  if (!call || (step->code_length ? !run_resized(&self) : !run_call(call, &self))) return false;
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
