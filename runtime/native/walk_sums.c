/* Runs a kernel some of whose outputs repeat along axes of its iteration. A walk over each piece
 * writes their terms to buffers, from which they are summed. */
#include "pieces.h"
#include "walk.h"

typedef struct {
  const ow_call *call;
  const void *params;
  ow_error *error;
} job;

static ow_status walk_piece(const ow_pieces *pieces, void *context) {
  const job *self = context;
  ow_iteration iteration = self->call->walk->iteration;
  int64_t shape[OW_MAX_RANK], strides[iteration.operand_count][iteration.rank + 1];
  for (int axis = 0; axis < iteration.rank; axis++)
    shape[axis] = axis < pieces->rank ? pieces->box[axis] : iteration.shape[axis];
  ow_slot slots[OW_MAX_OPERANDS];
  ow_operand operands[OW_MAX_OPERANDS];
  char *data[OW_MAX_OPERANDS];
  for (int k = 0; k < iteration.operand_count; k++) {
    const ow_part *part = &pieces->parts[k];
    operands[k] = iteration.operands[k];
    slots[k] = self->call->slots[operands[k].slot];
    operands[k].slot = k;
    data[k] = part->piece;
    if (!part->buffer) continue;
    slots[k].dtype = ow_compute_dtype(part->dtype);
    slots[k].itemsize = ow_itemsize((ow_dtype)slots[k].dtype);
    strides[k][pieces->rank] = 0; /* along the row, if it has one value for each */
    ow_set_contiguous(strides[k], pieces->rank + part->rank, shape, slots[k].itemsize);
    operands[k].strides = strides[k];
  }
  iteration.shape = shape;
  iteration.operands = operands;
  ow_walk *walk = ow_plan_walk(slots, &iteration);
  if (!walk) return OW_NO_MEMORY;
  const ow_entry *entry = self->call->body.entry;
  const ow_status status = ow_run_walk(entry, walk, self->params, data, self->error);
  free(walk);
  return status;
}

ow_status ow_run_summing(const ow_call *call, const void *params, char *const *data,
                         ow_error *error) {
  const ow_iteration *iteration = &call->walk->iteration;
  ow_part parts[OW_MAX_OPERANDS];
  ow_pieces pieces = {
      .isa = iteration->isa,
      .rank = iteration->rank - iteration->whole_rows,
      .shape = iteration->shape,
      .part_count = iteration->operand_count,
      .parts = parts,
  };
  for (int k = 0; k < iteration->operand_count; k++) {
    const ow_operand *operand = &iteration->operands[k];
    const ow_slot *slot = &call->slots[operand->slot];
    parts[k] = (ow_part){
        .role = slot->role,
        .dtype = (ow_dtype)slot->dtype,
        .data = data[operand->slot],
        .size = slot->size,
        .rank = iteration->whole_rows && !operand->is_per_row,
        .shape = iteration->shape + pieces.rank,
        .strides = operand->strides,
    };
  }
  return ow_run_pieces(&pieces, walk_piece, &(job){call, params, error});
}
