/* What the C of a loop nest is written with. */
#ifndef OW_NEST_H
#define OW_NEST_H

#include <stdio.h>

#include "ow_contract.h"
#include "ow_loop.h"
#include "ow_stage.h"

/* gcc would call memset for a few lanes, and unroll the loop around them. Either keeps them out of
 * registers. Before version 12, the attribute would reset the options that keep arithmetic exact. */
#if !defined(__clang__) && __GNUC__ >= 12
#define OW_LOOPS __attribute__((optimize("no-tree-loop-distribute-patterns", "no-loop-unroll-and-jam")))
#else
#define OW_LOOPS
#endif
/* A loop over lanes in registers. gcc must vectorise it first, and then unroll all of it. */
#ifdef __clang__
#define OW_BLOCK(width) OW_INDEPENDENT
#else
#define OW_PRAGMA(text) _Pragma(#text)
#define OW_BLOCK(width) _Pragma("GCC ivdep") OW_PRAGMA(GCC unroll width / 2)
#endif
#define OW_RARE __attribute__((cold)) /* so it is compiled small, and quickly */
#define OW_ROUNDS 64 /* the most terms in a running float32 sum */

/* `ow.load` defines this where it compiles a nest for the small sizes and options of a call. Loops of
 * a known length are then unrolled, and branches that are not taken cost nothing. */
#ifndef OW_KNOWN
#define OW_KNOWN(k, otherwise) (otherwise)
#elif !defined(__clang__) /* gcc would unroll up to 16 steps first, and then not vectorise them */
#undef OW_INDEPENDENT
#define OW_INDEPENDENT _Pragma("GCC ivdep") OW_UNROLLED
#endif
#define OW_SCALAR(k, type) OW_KNOWN(k, frame->scalars[k].as_##type)

/* The compiler may then know the tile's part of a vector axis too. */
#define OW_UNCUT(size, whole, part) (__builtin_constant_p(size) && (size) <= OW_SHORT_ROW ? (whole) : (part))

/* What a subscript out of range reads: a piece's worth of zeros on either side, for steps up to 2. */
static union {
  double wide[4 * OW_STRIP + 1];
  char bytes[1];
} ow_zeros OW_UNUSED;
#define OW_ZEROS ((void *)(ow_zeros.bytes + 2 * OW_STRIP * sizeof(double)))

/* The elements of an argument. Even an empty one has a first element to read. */
OW_INLINE void *ow_elements(const ow_frame *frame, int argument) {
  return frame->tensors[argument].size ? frame->tensors[argument].data : OW_ZEROS;
}

/* Memory until the call ends, or NULL. It has a first element too. */
OW_INLINE void *ow_keep(ow_frame *frame, double bytes) {
  return bytes < 0x1p46 ? frame->services->scratch(frame, ow_max_i64((int64_t)bytes, 8)) : NULL;
}

/* The offset may be out of range, so the address is found as an integer. */
#define OW_PREFETCH_ROW(array, offset, count)                                                \
  ow_prefetch_row((const void *)((uintptr_t)(array) + (uintptr_t)(offset) * sizeof *(array)), \
                  (count) * (int64_t)sizeof *(array))

OW_INLINE int64_t ow_gap(int64_t a, int64_t b) {
  int64_t gap;
  return __builtin_sub_overflow(a, b, &gap) ? (a < 0 ? INT64_MIN : INT64_MAX) : gap;
}

/* `holds ? a : b`, for a condition that a loop does not change. gcc vectorises few of those. */
OW_INLINE float ow_blend_f32(bool holds, float a, float b) {
  return OW_BLEND(float, uint32_t, holds, a, b);
}
OW_INLINE double ow_blend_f64(bool holds, double a, double b) {
  return OW_BLEND(double, uint64_t, holds, a, b);
}

#define OW_SMALL_STEP 2048

/* For how many steps, from 1 to `most`, a value stays on its side of 0. Vast steps go one by one,
 * since they could wrap around. */
OW_INLINE int64_t ow_run(int64_t value, int64_t step, int64_t most) {
  const uint64_t stride = (uint64_t)ow_abs_i64(step);
  if (stride > OW_SMALL_STEP && (double)stride * (double)most >= 0x1p59) return 1;
  if (step == 0 || (value < 0) == (step < 0)) return most;
  const uint64_t distance = (uint64_t)(value < 0 ? ~value : value);
  return ow_min_i64((int64_t)(distance / stride), most - 1) + 1;
}

/* Float32 sums side by side. Now and then each moves to a double, so that none runs long. */
typedef struct {
  int64_t rounds;
  double sums[OW_STRIP];
} ow_spill;

static OW_UNUSED __attribute__((noinline)) void ow_spill_lanes(ow_spill *spill, float *lanes,
                                                               int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    spill->sums[i] = (spill->rounds == OW_ROUNDS ? 0 : spill->sums[i]) + lanes[i];
    lanes[i] = 0;
  }
}

OW_INLINE void ow_end_round(ow_spill *spill, float *lanes, int64_t count) {
  if (++spill->rounds % OW_ROUNDS == 0) ow_spill_lanes(spill, lanes, count);
}

OW_INLINE void ow_end_lanes(const ow_spill *spill, float *lanes, int64_t count) {
  if (spill->rounds < OW_ROUNDS) return;
  for (int64_t i = 0; i < count; i++) lanes[i] = (float)(spill->sums[i] + lanes[i]);
}

#endif
