/* ow_run: every check, then the kernel, the nest or the body. */
#include "run.h"

#include <stdalign.h>
#include <string.h>

#include "fp_mode.h"
#include "include/ow_half.h"
#include "walk.h"

static void read_input(const ow_slot *slot, const char *data, ow_value *value) {
  switch (slot->dtype) {
    case OW_BOOL: value->as_bool = *data != 0; break;
    case OW_FLOAT16: value->as_float32 = ow_float16_to_float(*(const ow_float16 *)data); break;
    case OW_BFLOAT16: value->as_float32 = ow_bfloat16_to_float(*(const ow_bfloat16 *)data); break;
    case OW_FLOAT32: value->as_float32 = *(const float *)data; break;
    case OW_FLOAT64: value->as_float64 = *(const double *)data; break;
    default: memcpy(value, data, (size_t)slot->itemsize);
  }
}

void ow_read_scalars(const ow_call *call, const ow_function *function, char *const *data,
                     ow_value *values) {
  for (int i = 0; i < function->scalar_count; i++) {
    const ow_scalar *source = &function->scalars[i];
    const int64_t integer = source->integer;
    ow_value *value = &values[i];
    switch (source->kind) {
      case OW_SCALAR_INPUT: read_input(&call->slots[integer], data[integer], value); break;
      case OW_SCALAR_BOOL: value->as_bool = (uint8_t)integer; break;
      case OW_SCALAR_SIZE:
      case OW_SCALAR_INT: value->as_int64 = integer; break;
      case OW_SCALAR_FLOAT: value->as_float64 = source->real; break;
      case OW_SCALAR_STRING: value->as_string = source->items; break;
      case OW_SCALAR_INTS: value->as_ints = (ow_int_list){source->items, integer}; break;
      case OW_SCALAR_FLOATS: value->as_floats = (ow_float_list){source->items, integer}; break;
      case OW_SCALAR_LENGTH: value->as_int64 = call->slots[integer].shape[0]; break;
    }
  }
}

/* As s[:, 0] and s[:, 1] do: their extents overlap, but they take turns within a period. */
static bool interleave(const ow_slot *a, const char *a_data, const ow_slot *b, const char *b_data) {
  const int64_t period = a->period;
  if (period == 0 || b->period != period) return false;
  const int64_t gap = ((int64_t)((uintptr_t)b_data - (uintptr_t)a_data) % period + period) % period;
  return a->run <= gap && gap + b->run <= period;
}

static bool state_may_overlap(const ow_call *call, char *const *data) {
  const ow_slot *slots = call->slots;
  for (int i = 0; i < call->input_count; i++) {
    if (slots[i].role != OW_STATE) continue;
    for (int j = 0; j < call->input_count; j++)
      if (j != i && ow_extents_overlap(&slots[i], data[i], &slots[j], data[j]) &&
          !interleave(&slots[i], data[i], &slots[j], data[j]))
        return true;
  }
  return false;
}

static ow_status run_passes(ow_pass *pass, ow_error *error) {
  void (*const traverse)(ow_pass *) = pass->walk->is_sparse ? ow_sparse_pass : ow_dense_pass;
  if (pass->entry->precheck) {
    pass->is_precheck = true;
    traverse(pass);
    pass->is_precheck = false;
    error->index = pass->faults;
    if (error->index) return OW_KERNEL_FAULT;
  }
  traverse(pass);
  return OW_OK;
}

ow_status ow_run_walk(const ow_entry *entry, const ow_walk *walk, const void *params,
                      char *const *data, ow_error *error) {
  if (walk->tile_count == 0) return OW_OK;
  static char no_workspace;
  ow_pass pass = {
      .walk = walk,
      .entry = entry,
      .data = data,
      .params = params,
      .threads = ow_threads_for(walk->is_sparse ? walk->id_count : walk->tile_count, walk->work),
  };
  /* Every thread's is allocated here, so that none can fail after another has written. */
  size_t bytes;
  if (__builtin_mul_overflow(walk->workspace_bytes, pass.threads, &bytes)) return OW_NO_MEMORY;
  pass.workspace = bytes ? aligned_alloc(OW_CACHE_LINE, bytes) : &no_workspace;
  if (!pass.workspace) return OW_NO_MEMORY;
  const ow_status status = run_passes(&pass, error);
  if (bytes) free(pass.workspace);
  return status;
}

static ow_status run_kernel(const ow_call *call, char *const *data, ow_error *error) {
  const ow_entry *entry = call->body.entry;
  ow_value scalars[OW_MAX_SCALARS];
  alignas(OW_CACHE_LINE) char params[OW_PARAMS_BYTES];
  ow_read_scalars(call, &call->body, data, scalars);
  if (entry->prologue) entry->prologue(scalars, params);
  if (call->walk->sums) return ow_run_summing(call, params, data, error);
  return ow_run_walk(entry, call->walk, params, data, error);
}

static ow_status run_checked(const ow_call *call, char *const *data, ow_error *error) {
  if (call->walk) return run_kernel(call, data, error);
  if (call->nest) return ow_run_nest(call, data, error);
  return call->body.entry ? ow_run_body(call, data, error) : OW_OK;
}

static ow_status check_and_run(const ow_call *call, char *const *data, ow_error *error) {
  if (call->check.entry) {
    const ow_status status = ow_run_check(call, data, error);
    if (status != OW_OK) return status;
  }
  if (call->walk && call->walk->is_sparse) {
    error->position = ow_find_bad_id(call->walk, data);
    if (error->position >= 0) return OW_ID_OUT_OF_RANGE;
  }
  if (!call->has_state) return run_checked(call, data, error);
  if (!call->allows_overlap && state_may_overlap(call, data)) return OW_EXTENTS_OVERLAP;
  /* Decaying state ends up denormal, where arithmetic can be a hundred times slower. */
  const ow_fp_mode callers_mode = ow_get_fp_mode();
  ow_set_fp_mode(callers_mode | OW_FLUSH_DENORMALS);
  ow_lock lock = {.call = call, .data = data};
  const bool locks = call->use_locking && call->body.entry; /* a Python body's caller does that */
  if (locks) ow_acquire(&lock);
  const ow_status status = run_checked(call, data, error);
  if (locks) ow_release(&lock);
  ow_set_fp_mode(callers_mode);
  return status;
}

ow_status ow_run(const ow_call *call, char *const *data, ow_error *error) {
  return error->status = check_and_run(call, data, error);
}

const void *ow_get_exports(void) {
  static const ow_exports exports = {
      ow_run,        ow_take_buffer, ow_resize_buffer, ow_release_buffer,
      ow_start_plan, ow_run_steps,   ow_release_location,  ow_nanoseconds,
      ow_with_sizes,
  };
  return &exports;
}

bool ow_can_fault(const ow_call *call) { return ((const ow_entry *)call->body.entry)->precheck; }
