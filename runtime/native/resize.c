/* Makes a prepared call of a row kernel serve other sizes. */
#include "walk.h"

static int64_t resized(const ow_new_sizes *sizes, int64_t size) {
  for (int i = 0; i < sizes->count; i++)
    if (sizes->from[i] == size) return sizes->to[i];
  return size;
}

/* False if the tensor would have more bytes than can be counted. */
static bool resize_slot(const ow_new_sizes *sizes, ow_slot *slot, int64_t *shape) {
  slot->size = 1;
  for (int64_t axis = 0; axis < slot->rank; axis++) {
    shape[axis] = resized(sizes, slot->shape[axis]);
    if (__builtin_mul_overflow(slot->size, shape[axis], &slot->size)) return false;
  }
  slot->shape = shape;
  return !__builtin_mul_overflow(slot->size, slot->itemsize, &slot->high);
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

void *ow_with_sizes(const ow_call *original, const ow_new_sizes *sizes,
                    void *(*use)(const ow_call *call, void *context), void *context) {
  ow_call call = *original;
  ow_iteration iteration = call.walk->iteration;
  ow_slot slots[call.slot_count];
  ow_operand operands[iteration.operand_count];
  ow_scalar checked[call.check.scalar_count + 1], read[call.body.scalar_count + 1];
  int64_t shapes[call.slot_count][OW_MAX_RANK], shape[OW_MAX_RANK];
  int64_t strides[iteration.operand_count][iteration.rank + 1];
  for (int i = 0; i < call.slot_count; i++) {
    slots[i] = call.slots[i];
    if (!resize_slot(sizes, &slots[i], shapes[i])) return NULL;
  }
  for (int k = 0; k < iteration.operand_count; k++) {
    operands[k] = iteration.operands[k];
    resize_strides(&operands[k], &slots[operands[k].slot], iteration.rank, strides[k]);
  }
  for (int axis = 0; axis < iteration.rank; axis++)
    shape[axis] = resized(sizes, iteration.shape[axis]);
  resize_scalars(sizes, &call.check, checked);
  resize_scalars(sizes, &call.body, read);
  iteration.shape = shape;
  iteration.operands = operands;
  iteration.row_count = resized(sizes, iteration.row_count);
  ow_walk *walk = __builtin_alloca(ow_walk_bytes(&iteration));
  ow_fill_walk(walk, slots, &iteration);
  call.slots = slots;
  call.walk = walk;
  call.is_brief = !call.use_locking && ow_walk_is_brief(walk);
  return use(&call, context);
}
