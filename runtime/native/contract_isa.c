/* Contractions. */
#include <math.h>

#include "include/ow_contract.h"
#include "include/ow_loop.h"
#include "isa.h"

#define PLAIN(T)                                                                             \
  static void walk_##T(const ow_contraction *job, int axis, const T *a, const T *b, T *result, \
                       bool clears) {                                                        \
    if (axis == job->rank) {                                                                 \
      if (clears) *result = 0;                                                               \
      else if (!(job->is_a_masked && *a == 0 && signbit(*a)) &&                              \
               !(job->is_b_masked && *b == 0 && signbit(*b)))                                \
        *result += *a * *b;                                                                  \
      return;                                                                                \
    }                                                                                        \
    const ow_contracted_axis *step = &job->axes[axis];                                       \
    const int64_t size = clears && step->result == 0 ? 1 : step->size;                       \
    for (int64_t i = 0; i < size; i++)                                                       \
      walk_##T(job, axis + 1, a + i * step->a, b + i * step->b, result + i * step->result,   \
               clears);                                                                      \
  }
PLAIN(float)
PLAIN(double)

void OW_PER_ISA(ow_contract)(const ow_contraction *job) {
  for (int clears = !job->accumulates; clears >= 0; clears--)
    if (job->dtype == OW_FLOAT32) walk_float(job, 0, job->a, job->b, job->result, clears);
    else walk_double(job, 0, job->a, job->b, job->result, clears);
}
