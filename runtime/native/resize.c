/* Makes a prepared call serve other sizes: any of an eager row kernel, or the lengths in a plan. */
#include "walk.h"

static int64_t resized(const ow_new_sizes *sizes, int64_t size) {
  for (int i = 0; i < sizes->count; i++)
    if (sizes->from[i] == size) return sizes->to[i];
  return size;
}

/* `owner` is a slot, or -1 for the iteration. */
static const int64_t *resize_shape(const ow_new_sizes *sizes, int owner, int64_t rank,
                                   const int64_t *original, int64_t *shape) {
  for (int64_t axis = 0; axis < rank; axis++) shape[axis] = resized(sizes, original[axis]);
  if (sizes->lengths && sizes->lengths[owner]) shape[0] = sizes->lengths[owner];
  return shape;
}

/* False if a tensor would have more bytes than can be counted. */
static bool resize_slots(const ow_new_sizes *sizes, const ow_call *call, ow_slot *slots) {
  int64_t *shape = (int64_t *)(slots + call->slot_count);
  for (int i = 0; i < call->slot_count; i++) {
    ow_slot *slot = &slots[i];
    *slot = call->slots[i];
    slot->shape = resize_shape(sizes, i, slot->rank, slot->shape, shape);
    slot->size = 1;
    for (int64_t axis = 0; axis < slot->rank; axis++)
      if (__builtin_mul_overflow(slot->size, *shape++, &slot->size)) return false;
    if (__builtin_mul_overflow(slot->size, slot->itemsize, &slot->high)) return false;
  }
  return true;
}

static void resize_scalars(const ow_new_sizes *sizes, ow_function *function, ow_scalar *scalars) {
  for (int i = 0; i < function->scalar_count; i++) {
    scalars[i] = function->scalars[i];
    if (scalars[i].kind == OW_SCALAR_SIZE) scalars[i].integer = resized(sizes, scalars[i].integer);
  }
  function->scalars = scalars;
}

/* The axes along which an operand moves are those of its tensor that are longer than 1. */
static void resize_strides(ow_operand *operand, const ow_slot *slot, int rank, int64_t *strides) {
  int64_t own = slot->rank, stride = slot->itemsize;
  for (int axis = rank - 1; axis >= 0; axis--) {
    strides[axis] = operand->strides[axis] ? stride : 0;
    if (!strides[axis]) continue;
    while (slot->shape[--own] == 1) continue;
    stride *= slot->shape[own];
  }
  operand->strides = strides;
}

/* Plans the walk of a call whose slots have their new sizes. */
static void *with_walk(ow_call *call, const ow_new_sizes *sizes, ow_use *use, void *context) {
  ow_iteration iteration = call->walk->iteration;
  ow_operand operands[iteration.operand_count];
  ow_scalar checked[call->check.scalar_count + 1], read[call->body.scalar_count + 1];
  int64_t shape[OW_MAX_RANK], strides[iteration.operand_count][iteration.rank + 1];
  for (int k = 0; k < iteration.operand_count; k++) {
    operands[k] = iteration.operands[k];
    resize_strides(&operands[k], &call->slots[operands[k].slot], iteration.rank, strides[k]);
  }
  resize_scalars(sizes, &call->check, checked);
  resize_scalars(sizes, &call->body, read);
  iteration.shape = resize_shape(sizes, -1, iteration.rank, iteration.shape, shape);
  iteration.operands = operands;
  iteration.row_count = resized(sizes, iteration.row_count);
  ow_walk *walk = __builtin_alloca(ow_walk_bytes(&iteration));
  ow_fill_walk(walk, call->slots, &iteration);
  call->walk = walk;
  call->is_brief = !call->use_locking && ow_walk_is_brief(walk);
  return use(call, context);
}

void *ow_with_sizes(const ow_call *original, const ow_new_sizes *sizes, ow_use *use,
                    void *context) {
  ow_call call = *original;
  size_t bytes = (size_t)call.slot_count * sizeof(ow_slot);
  for (int i = 0; i < call.slot_count; i++)
    bytes += (size_t)ow_larger(0, call.slots[i].rank) * sizeof(int64_t);
  ow_slot *slots = malloc(bytes); /* a list may have more tensors than the stack holds */
  void *result = NULL;
  call.slots = slots;
  if (slots && resize_slots(sizes, original, slots))
    result = call.walk ? with_walk(&call, sizes, use, context) : use(&call, context);
  free(slots);
  return result;
}
