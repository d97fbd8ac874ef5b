/* How a generated row function is applied to a block. */
#ifndef OW_LOOP_H
#define OW_LOOP_H

#include "ow_abi.h"
#include "ow_scalar.h"

/* Each file is compiled once per instruction set, so what it exports carries that name. */
#define OW_JOIN_(a, b) a##_##b
#define OW_JOIN(a, b) OW_JOIN_(a, b)
#define OW_PER_ISA(name) OW_JOIN(name, OW_ISA)

#define OW_UNUSED __attribute__((unused))
#define OW_STRIP 512 /* the most positions in a piece of a loop */

/* gcc can lose `restrict` when it inlines, and would then test for overlap at run time. clang
 * underrates the vector math, and warns where a loop that was asked to vectorise cannot. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define OW_INDEPENDENT _Pragma("clang loop vectorize(enable)")
#define OW_UNROLLED /* clang interleaves by itself */
#else
#define OW_INDEPENDENT _Pragma("GCC ivdep")
#define OW_UNROLLED _Pragma("GCC unroll 4")
#endif

/* Inside OW_EACH_ROW and OW_EACH_ID: the current row of a state operand, and of any other. */
#define OW_STATE(k) ((void *)(rows.data[k] + id * rows.step[k]))
#define OW_OPERAND(k) ((void *)(rows.data[k] + position * rows.step[k]))
#define OW_SCRATCH(k) ((void *)(block->scratch + (k) * n * 8))

/* A private copy, which no store of the loop can alias, so that it stays in registers. */
#define OW_COPY_ROWS(operands)                           \
  struct {                                               \
    char *data[operands];                                \
    int64_t step[operands];                              \
  } rows OW_UNUSED;                                      \
  for (int k = 0; k < (operands); k++) {                 \
    rows.data[k] = block->data[k];                       \
    rows.step[k] = block->step[k];                       \
  }                                                      \
  const int64_t count = block->rows

#define OW_EACH_ROW(operands, statement)                       \
  do {                                                         \
    OW_COPY_ROWS(operands);                                    \
    const int64_t n = block->n;                                \
    for (int64_t position = 0; position < count; position++) { \
      const int64_t id OW_UNUSED = position;                   \
      statement;                                               \
    }                                                          \
  } while (0)

#define OW_CACHE_LINE 64
#define OW_PREFETCHED_BYTES 512 /* of a row; the hardware follows the rest */
#define OW_ROWS_AHEAD 8
#define OW_ELEMENTS_AHEAD 24

OW_INLINE void ow_prefetch_row(const void *row, int64_t bytes) {
  bytes = ow_min_i64(bytes, OW_PREFETCHED_BYTES);
  for (int64_t at = 0; at < bytes; at += OW_CACHE_LINE) __builtin_prefetch((const char *)row + at);
  if (bytes > 8) __builtin_prefetch((const char *)row + bytes - 1);
}

/* Bit k of `states` says that operand k is state. */
#define OW_PREFETCH_OPERANDS(operands, states, r, bytes)        \
  _Pragma("GCC unroll 32") for (int k = 0; k < (operands); k++) \
    ow_prefetch_row(rows.data[k] + ((states) >> k & 1 ? ids : positions)[r] * rows.step[k], bytes);

/* For a rule with sparse forms. One-element rows get their own copy of `statement`: a vector
 * loop's set-up would cost more than their math. */
#define OW_EACH_ID(operands, states, statement)                              \
  do {                                                                       \
    OW_COPY_ROWS(operands);                                                  \
    const int64_t *const ids = block->ids, *const positions = block->positions; \
    if (ids && block->n == 1) {                                              \
      const int64_t n = 1;                                                   \
      for (int64_t r = 0; r < count; r++) {                                  \
        OW_PREFETCH_OPERANDS(operands, states, r + OW_ELEMENTS_AHEAD, 1)     \
        const int64_t id OW_UNUSED = ids[r], position OW_UNUSED = positions[r]; \
        statement;                                                           \
      }                                                                      \
    } else {                                                                 \
      const int64_t n = block->n;                                            \
      for (int64_t r = 0; r < count; r++) {                                  \
        if (ids) OW_PREFETCH_OPERANDS(operands, states, r + OW_ROWS_AHEAD, rows.step[k]) \
        const int64_t id OW_UNUSED = ids ? ids[r] : r;                       \
        const int64_t position OW_UNUSED = ids ? positions[r] : r;           \
        statement;                                                           \
      }                                                                      \
    }                                                                        \
  } while (0)

#endif
