/* Makes a prepared call of a row kernel serve other sizes. */
#include "walk.h"

typedef struct {
  int count;
  const int64_t *from, *to;
  char *memory; /* what is left of the copy's */
} resizer;

static void *take(resizer *self, size_t bytes) {
  self->memory += bytes;
  return self->memory - bytes;
}

static int64_t resized(const resizer *self, int64_t size) {
  for (int i = 0; i < self->count; i++)
    if (self->from[i] == size) return self->to[i];
  return size;
}

static const int64_t *resized_shape(resizer *self, int64_t rank, const int64_t *shape) {
  int64_t *copy = take(self, (size_t)rank * sizeof *copy);
  for (int64_t axis = 0; axis < rank; axis++) copy[axis] = resized(self, shape[axis]);
  return copy;
}

/* False if the tensor would have more bytes than can be counted. */
static bool resize_slot(resizer *self, ow_slot *slot) {
  slot->shape = resized_shape(self, slot->rank, slot->shape);
  slot->size = 1;
  for (int64_t axis = 0; axis < slot->rank; axis++)
    if (__builtin_mul_overflow(slot->size, slot->shape[axis], &slot->size)) return false;
  return !__builtin_mul_overflow(slot->size, slot->itemsize, &slot->high);
}

static void resize_scalars(resizer *self, ow_function *function) {
  ow_scalar *scalars = take(self, (size_t)function->scalar_count * sizeof *scalars);
  for (int i = 0; i < function->scalar_count; i++) {
    scalars[i] = function->scalars[i];
    if (scalars[i].kind == OW_SCALAR_SIZE) scalars[i].integer = resized(self, scalars[i].integer);
  }
  function->scalars = scalars;
}

/* The axes along which an operand moves are those of its tensor that are longer than 1. */
static void resize_strides(resizer *self, ow_operand *operand, const ow_slot *slot, int rank) {
  int64_t *strides = take(self, (size_t)rank * sizeof *strides);
  int64_t own = slot->rank, stride = slot->itemsize;
  for (int axis = rank - 1; axis >= 0; axis--) {
    if ((strides[axis] = operand->strides[axis]) == 0) continue;
    while (slot->shape[--own] == 1) continue;
    strides[axis] = stride;
    stride *= slot->shape[own];
  }
  operand->strides = strides;
}

ow_call *ow_resize_call(const ow_call *original, int count, const int64_t *from,
                        const int64_t *to) {
  ow_iteration iteration = original->walk->iteration;
  const size_t slot_count = (size_t)original->slot_count, operand_count = iteration.operand_count;
  const size_t scalar_count = original->check.scalar_count + original->body.scalar_count;
  size_t sizes = (1 + operand_count) * (size_t)iteration.rank;
  for (size_t i = 0; i < slot_count; i++) sizes += (size_t)original->slots[i].rank;
  const size_t bytes = sizeof(ow_call) + slot_count * sizeof(ow_slot) + sizes * sizeof(int64_t) +
                       operand_count * sizeof(ow_operand) + scalar_count * sizeof(ow_scalar);
  resizer self = {count, from, to, malloc(bytes)};
  if (!self.memory) return NULL;
  ow_call *call = take(&self, sizeof *call);
  ow_slot *slots = take(&self, slot_count * sizeof *slots);
  ow_operand *operands = take(&self, operand_count * sizeof *operands);
  *call = *original;
  bool fits = true;
  for (size_t i = 0; i < slot_count; i++) {
    slots[i] = original->slots[i];
    fits &= resize_slot(&self, &slots[i]);
  }
  for (size_t k = 0; fits && k < operand_count; k++) {
    operands[k] = iteration.operands[k];
    resize_strides(&self, &operands[k], &slots[operands[k].slot], iteration.rank);
  }
  resize_scalars(&self, &call->check);
  resize_scalars(&self, &call->body);
  iteration.shape = resized_shape(&self, iteration.rank, iteration.shape);
  iteration.operands = operands;
  iteration.row_count = resized(&self, iteration.row_count);
  call->slots = slots;
  call->walk = fits ? ow_plan_walk(slots, &iteration) : NULL;
  if (!call->walk) {
    free(call);
    return NULL;
  }
  call->is_brief = !call->use_locking && ow_walk_is_brief(call->walk);
  return call;
}
