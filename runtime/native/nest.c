/* The nest driver. A nest's body has its own loops and threads, and takes only tensors that are
 * contiguous and in the compute type. Any others are staged, in pieces of the leading axes. */
#include "nest.h"

#include "run.h"

static ow_status run_piece(const ow_pieces *pieces, void *context) {
  const ow_nest_call *self = context;
  ow_tensor tensors[pieces->part_count];
  int64_t shapes[pieces->part_count][1 + OW_MAX_RANK];
  for (int k = 0; k < pieces->part_count; k++) {
    const ow_part *part = &pieces->parts[k];
    ow_tensor *tensor = &tensors[k];
    *tensor = (ow_tensor){part->piece, shapes[k], 0, 1, ow_compute_dtype(part->dtype)};
    if (!part->is_shared) tensor->size = shapes[k][tensor->rank++] = pieces->positions;
    for (int axis = 0; part->data && axis < part->rank; axis++)
      tensor->size *= shapes[k][tensor->rank++] = part->shape[axis];
  }
  return ow_run_nest_body(self->call, self->data, tensors, pieces->positions, self->error);
}

ow_status ow_run_dense_nest(const ow_nest_call *self) {
  const ow_call *call = self->call;
  ow_pieces pieces = {
      .isa = call->isa,
      .rank = call->nest->leading.scalar_count,
      .shape = self->leading,
      .part_count = call->nest->operand_count,
      .parts = self->parts,
      .lanes = call->nest->lanes,
      /* A later piece could fail after an earlier one has changed the state. */
      .is_whole = call->nest->is_whole || call->has_state,
      .is_dense = true,
  };
  return ow_run_pieces(&pieces, run_piece, (void *)self);
}

static void read_sizes(const ow_call *call, const ow_function *sizes, int64_t *shape) {
  ow_value values[OW_MAX_RANK];
  ow_read_scalars(call, sizes, NULL, values);
  for (int axis = 0; axis < sizes->scalar_count; axis++) shape[axis] = values[axis].as_int64;
}

ow_status ow_run_nest(const ow_call *call, char *const *data, ow_error *error) {
  const ow_nest *nest = call->nest;
  ow_part parts[nest->operand_count];
  int64_t leading[OW_MAX_RANK], shapes[nest->operand_count][OW_MAX_RANK];
  read_sizes(call, &nest->leading, leading);
  bool must_run = call->has_state || nest->checks_destinations;
  for (int k = 0; k < nest->operand_count; k++) {
    const ow_nest_operand *operand = &nest->operands[k];
    const ow_slot *slot = &call->slots[operand->slot];
    read_sizes(call, &operand->sizes, shapes[k]);
    parts[k] = (ow_part){
        .role = slot->role,
        .dtype = (ow_dtype)slot->dtype,
        .data = operand->is_used ? data[operand->slot] : NULL,
        .size = slot->size,
        .is_shared = !operand->has_leading,
        .rank = operand->sizes.scalar_count,
        .shape = shapes[k],
        .strides = operand->strides,
    };
    must_run |= slot->role == OW_OUTPUT && slot->size > 0;
  }
  if (!must_run) return OW_OK; /* the other axes of empty tensors may be vast */
  const ow_nest_call self = {call, data, error, leading, parts};
  return (nest->ids_slot < 0 ? ow_run_dense_nest : ow_run_sparse_nest)(&self);
}
