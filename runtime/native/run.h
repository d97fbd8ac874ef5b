/* The steps of ow_run. Each returns a status, and fills in the rest of `error` on failure. */
#ifndef OW_RUN_H
#define OW_RUN_H

#include "native.h"

void ow_read_scalars(const ow_call *call, const ow_function *function, char *const *data,
                     ow_value *values);

ow_status ow_run_check(const ow_call *call, char *const *data, ow_error *error);
ow_status ow_run_body(const ow_call *call, char *const *data, ow_error *error);
ow_status ow_run_nest(const ow_call *call, char *const *data, ow_error *error);

/* Calls a nest's body on these tensors, which have this many leading positions. */
ow_status ow_run_nest_body(const ow_call *call, char *const *data, ow_tensor *tensors,
                           int64_t positions, ow_error *error);

/* Runs a group on the walk of `call`. After a failure nothing was written. */
bool ow_run_fused(ow_group *group, const ow_call *call, char *const *data);

#endif
