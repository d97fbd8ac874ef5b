/* The partial results of a reduction over tiles: their start, and their merging in a fixed order. */
#include "include/ow_scalar.h"
#include "tiles.h"

#define EACH_ELEMENT for (int64_t i = begin; i < end; i++)

#define TOTAL(T, S, LOW, HIGH, ...)                                                          \
  static void start_##S(ow_reduction reduction, T *partial, int64_t begin, int64_t end) {    \
    const T none = reduction == OW_MAX ? LOW : reduction == OW_MIN ? HIGH : reduction == OW_PROD; \
    EACH_ELEMENT partial[i] = none;                                                          \
  }                                                                                          \
  static void merge_##S(ow_reduction reduction, T *restrict a, const T *restrict b,          \
                        int64_t begin, int64_t end) {                                        \
    switch (reduction) {                                                                     \
      case OW_MAX: EACH_ELEMENT a[i] = ow_max_##S(a[i], b[i]); break;                        \
      case OW_MIN: EACH_ELEMENT a[i] = ow_min_##S(a[i], b[i]); break;                        \
      case OW_PROD: EACH_ELEMENT a[i] = (T)(a[i] * b[i]); break;                             \
      default: EACH_ELEMENT a[i] = (T)(a[i] + b[i]);                                         \
    }                                                                                        \
  }
OW_EACH_SIGNED(TOTAL, )
OW_EACH_UNSIGNED(TOTAL, )
TOTAL(float, f32, -INFINITY, INFINITY, )
TOTAL(double, f64, -(double)INFINITY, (double)INFINITY, )

#define BY_DTYPE(dtype, function, ...)                   \
  switch (dtype) {                                       \
    case OW_INT8: function##_i8(__VA_ARGS__); break;     \
    case OW_INT16: function##_i16(__VA_ARGS__); break;   \
    case OW_INT32: function##_i32(__VA_ARGS__); break;   \
    case OW_INT64: function##_i64(__VA_ARGS__); break;   \
    case OW_UINT16: function##_u16(__VA_ARGS__); break;  \
    case OW_UINT32: function##_u32(__VA_ARGS__); break;  \
    case OW_UINT64: function##_u64(__VA_ARGS__); break;  \
    case OW_FLOAT32: function##_f32(__VA_ARGS__); break; \
    case OW_FLOAT64: function##_f64(__VA_ARGS__); break; \
    default: function##_u8(__VA_ARGS__);                 \
  }

void ow_start_total(const ow_total *total, void *partial, int64_t begin, int64_t end) {
  /* `all` starts from 1, as a product does. */
  const bool is_all = total->dtype == OW_BOOL && total->reduction == OW_MIN;
  BY_DTYPE(total->is_wide ? OW_FLOAT64 : total->dtype, start, is_all ? OW_PROD : total->reduction,
           partial, begin, end)
}

void ow_merge_total(const ow_total *total, const char *partials, int64_t pitch, int64_t count,
                    int64_t begin, int64_t end) {
  void *const first = total->is_wide ? (void *)partials : total->result;
  for (int64_t k = total->is_wide; k < count; k++)
    BY_DTYPE(total->is_wide ? OW_FLOAT64 : total->dtype, merge, total->reduction, first,
             (const void *)(partials + k * pitch), begin, end)
  if (total->is_wide) EACH_ELEMENT((float *)total->result)[i] = (float)((double *)first)[i];
}
