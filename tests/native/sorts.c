/* Exports each `ow_argsort`, for test_sorts.py. */
#include "ow_sort.h"

#define EXPORT(T, S, ...) \
  __attribute__((visibility("default"))) __typeof__(&ow_argsort_##S) argsort_##S = ow_argsort_##S;
OW_EACH_SIGNED(EXPORT, )
OW_EACH_UNSIGNED(EXPORT, )
EXPORT(uint8_t, bool, )
EXPORT(float, f32, )
EXPORT(double, f64, )
