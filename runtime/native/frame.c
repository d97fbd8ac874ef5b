/* Runs `requires` checks, `c` bodies and nests: the frame that they see, and its services. */
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

#include "copy.h"
#include "include/ow_loop.h"
#include "isa.h"
#include "pool.h"
#include "run.h"
#include "tiles.h"

#define FEW_TENSORS 32
#define ENDLESS_WORK 0x1p65 /* what 2^63 positions take at least */

_Static_assert(sizeof((ow_error *)0)->message == OW_MESSAGE_BYTES, "cdef.h disagrees with the ABI");

typedef struct scratch_block {
  struct scratch_block *next;
  size_t size; /* with this header */
  alignas(OW_CACHE_LINE) char bytes[];
} scratch_block;

/* A frame with the parts that only the services see. */
typedef struct {
  ow_frame frame; /* first, so that its address is this struct's */
  const ow_call *call;
  char *const *data;
  scratch_block *scratch;
  ow_value scalars[OW_MAX_SCALARS];
  ow_tensor few_tensors[FEW_TENSORS];
} activation;

typedef struct {
  const ow_frame *frame;
  ow_range range;
  void *shared;
} range_job;

static void range_task(void *context, int thread OW_UNUSED, int64_t begin, int64_t end) {
  const range_job *job = context;
  job->range(job->frame, job->shared, begin, end);
}

static void parallel(const ow_frame *frame, ow_range range, void *shared, int64_t count,
                     int64_t cost) {
  const double work = (double)count * (double)cost * 2 * OW_WORK_PER_ACCESS;
  ow_parallel(ow_threads_for(count, work), count, range_task, &(range_job){frame, range, shared});
}

static void *scratch(ow_frame *frame, int64_t bytes) {
  activation *self = (activation *)frame;
  if (bytes < 0) return NULL;
  const size_t size = sizeof(scratch_block) + (size_t)bytes;
  scratch_block *block = ow_take_buffer(size);
  if (!block) return NULL;
  block->size = size;
  block->next = self->scratch;
  self->scratch = block;
  return block->bytes;
}

/* Releases all that was taken after `kept`. */
static void release_scratch(activation *self, const scratch_block *kept) {
  while (self->scratch != kept) {
    scratch_block *next = self->scratch->next;
    ow_release_buffer(self->scratch, self->scratch->size);
    self->scratch = next;
  }
}

/* A second call for the same output resizes it, and keeps its leading bytes. */
static int allocate(ow_frame *frame, ow_tensor *output, int64_t rank, const int64_t *shape) {
  const activation *self = (activation *)frame;
  const ow_slot *slot = &self->call->slots[output - frame->tensors];
  if (slot->role != OW_SIZED_OUTPUT || rank < 0 || rank > OW_MAX_RANK) return 1;
  int64_t bytes = slot->itemsize;
  for (int64_t axis = 0; axis < rank; axis++)
    if (shape[axis] < 0 || __builtin_mul_overflow(bytes, shape[axis], &bytes)) return 1;
  ow_sized_output *result = (ow_sized_output *)self->data[output - frame->tensors];
  void *storage =
      result->data ? ow_resize_buffer(result->data, (size_t)bytes) : ow_take_buffer((size_t)bytes);
  if (!storage) return 1;
  result->data = storage;
  result->bytes = bytes;
  result->rank = rank;
  for (int64_t axis = 0; axis < rank; axis++) result->shape[axis] = shape[axis];
  *output = (ow_tensor){storage, result->shape, rank, bytes / slot->itemsize, output->dtype};
  return 0;
}

static int reduce(ow_frame *frame, ow_reduction reduction, const ow_tensor *input, uint64_t axes,
                  const ow_tensor *output) {
  const ow_routines *routines = ow_isa_routines(((activation *)frame)->call->isa);
  return ow_reduce(routines->reducers, frame, reduction, input, axes, output);
}

#ifdef OW_SMALL_TILES /* for the sanitizers: even a small stage has many tiles, groups and threads */
static int run_stage(ow_frame *frame, const ow_stage *stage) {
  ow_tiled_axis axes[OW_MAX_TILED];
  for (int k = 0; k < stage->axis_count; k++) {
    axes[k] = stage->axes[k];
    axes[k].least = 2;
    axes[k].is_vector &= axes[k].size <= OW_SHORT_ROW;
  }
  ow_stage costly = *stage;
  costly.axes = axes, costly.work = 1e12;
  return ow_run_stage(frame, &costly);
}
#else
#define run_stage ow_run_stage
#endif

static int tiles(const ow_frame *frame, const ow_stage *stage) {
  activation *self = (activation *)frame;
  if (stage->work >= ENDLESS_WORK) {
    snprintf(self->frame.message, OW_MESSAGE_BYTES,
             "these sizes would take about %.0e additions; the limit is %.0e", stage->work,
             ENDLESS_WORK);
    return OW_BODY_FAILED;
  }
  const scratch_block *kept = self->scratch;
  const int result = run_stage(&self->frame, stage);
  release_scratch(self, kept);
  return result;
}

static void contract(const ow_frame *frame, const ow_contraction *contraction) {
  ow_isa_routines(((const activation *)frame)->call->isa)->contract(contraction);
}

static const ow_services services = {parallel, scratch, allocate, reduce, ow_copy, tiles, contract};

static void start_frame(activation *self, const ow_call *call, const ow_function *function,
                        char *const *data, ow_tensor *tensors) {
  ow_read_scalars(call, function, data, self->scalars);
  self->call = call;
  self->data = data;
  self->scratch = NULL;
  self->frame.scalars = self->scalars;
  self->frame.tensors = tensors;
  self->frame.starts = call->starts;
  self->frame.services = &services;
  self->frame.position = 0;
  self->frame.message[0] = '\0';
}

static bool enter(activation *self, const ow_call *call, const ow_function *function,
                  char *const *data) {
  start_frame(self, call, function, data, self->few_tensors);
  if (call->slot_count > FEW_TENSORS)
    self->frame.tensors = scratch(&self->frame, call->slot_count * (int64_t)sizeof(ow_tensor));
  ow_tensor *tensors = self->frame.tensors;
  if (!tensors) return false;
  for (int i = 0; i < call->slot_count; i++) {
    const ow_slot *slot = &call->slots[i];
    tensors[i] = (ow_tensor){data[i], slot->shape, slot->rank, slot->size, (ow_dtype)slot->dtype};
    if (slot->role == OW_SIZED_OUTPUT) tensors[i] = (ow_tensor){.dtype = tensors[i].dtype};
  }
  return true;
}

ow_status ow_run_check(const ow_call *call, char *const *data, ow_error *error) {
  activation self;
  if (!enter(&self, call, &call->check, data)) return OW_NO_MEMORY;
  const int result = ((const ow_entry *)call->check.entry)->body(&self.frame);
  release_scratch(&self, NULL);
  error->index = result - 1;
  error->position = self.frame.position;
  return result ? OW_CONDITION_FALSE : OW_OK;
}

static ow_sized_output *sized_output(const activation *self, int slot) {
  const bool is_sized = self->call->slots[slot].role == OW_SIZED_OUTPUT;
  return is_sized ? (ow_sized_output *)self->data[slot] : NULL;
}

/* Later ops were checked against the shape that the spec promised. */
static bool keeps_promise(const ow_sized_output *output, const ow_slot *slot, char *message) {
  if (slot->rank >= 0 && output->rank != slot->rank) {
    snprintf(message, OW_MESSAGE_BYTES, "rank %d, but the spec says %d", (int)output->rank,
             (int)slot->rank);
    return false;
  }
  for (int axis = 0; axis < slot->rank; axis++)
    if (slot->shape[axis] >= 0 && output->shape[axis] != slot->shape[axis]) {
      snprintf(message, OW_MESSAGE_BYTES, "size %lld on axis %d, but the spec says %lld",
               (long long)output->shape[axis], axis, (long long)slot->shape[axis]);
      return false;
    }
  return true;
}

static ow_status outcome(const activation *self, int result, ow_error *error) {
  if (result == OW_BODY_NO_MEMORY) return OW_NO_MEMORY;
  if (result != OW_BODY_OK) {
    memcpy(error->message, self->frame.message, OW_MESSAGE_BYTES);
    return OW_BODY_REFUSED;
  }
  for (int i = self->call->input_count; i < self->call->slot_count; i++) {
    const ow_sized_output *output = sized_output(self, i);
    if (!output) continue;
    error->index = i;
    if (!output->data) return OW_OUTPUT_UNSET;
    if (!keeps_promise(output, &self->call->slots[i], error->message)) return OW_OUTPUT_MISSHAPEN;
  }
  return OW_OK;
}

ow_status ow_run_body(const ow_call *call, char *const *data, ow_error *error) {
  activation self;
  if (!enter(&self, call, &call->body, data)) return OW_NO_MEMORY;
  for (int i = call->input_count; i < call->slot_count; i++)
    if (sized_output(&self, i)) *sized_output(&self, i) = (ow_sized_output){0};
  const int result = ((const ow_entry *)call->body.entry)->body(&self.frame);
  const ow_status status = outcome(&self, result, error);
  for (int i = call->input_count; status != OW_OK && i < call->slot_count; i++)
    if (sized_output(&self, i))
      ow_release_buffer(sized_output(&self, i)->data, (size_t)sized_output(&self, i)->bytes);
  release_scratch(&self, NULL);
  return status;
}

ow_status ow_run_nest_body(const ow_call *call, char *const *data, ow_tensor *tensors,
                           int64_t positions, ow_error *error) {
  activation self;
  start_frame(&self, call, &call->body, data, tensors);
  if (call->nest->count_scalar >= 0) self.scalars[call->nest->count_scalar].as_int64 = positions;
  const int result = ((const ow_entry *)call->body.entry)->body(&self.frame);
  release_scratch(&self, NULL);
  return outcome(&self, result, error);
}
