/* Nests and backward kernels written by hand, so that their drivers are tested by themselves. */
#include <stdio.h>

#include "ow_abi.h"

#define DATA(k) ((float *)frame->tensors[k].data)
#define EACH(i, size) for (int64_t i = 0; i < (size); i++)
#define SIZES const int64_t count = frame->scalars[0].as_int64, n = frame->scalars[1].as_int64
#define WEIGHT(i) DATA(2)[frame->tensors[2].rank ? (i) : 0]
#define ROW(k) ((float *)(block->data[k] + r * block->step[k]))

/* y = sum(a * b * w, n), and what the body was given: its positions, and the address of b. */
static int dot(ow_frame *frame) {
  SIZES;
  EACH(p, count) {
    DATA(3)[p] = 0;
    EACH(i, n) DATA(3)[p] += DATA(0)[p * n + i] * DATA(1)[p * n + i] * WEIGHT(i);
    int64_t *seen = (int64_t *)frame->tensors[4].data + 2 * p;
    seen[0] = count, seen[1] = (int64_t)(intptr_t)DATA(1);
  }
  return OW_BODY_OK;
}

static int dot_grad(ow_frame *frame) {
  SIZES;
  if (DATA(6)) EACH(i, n) DATA(6)[i] = 0;
  EACH(p, count) EACH(i, n) {
    const float a = DATA(0)[p * n + i], b = DATA(1)[p * n + i], g = DATA(3)[p];
    if (DATA(4)) DATA(4)[p * n + i] = g * b * WEIGHT(i);
    if (DATA(5)) DATA(5)[p * n + i] = g * a * WEIGHT(i);
    if (DATA(6)) DATA(6)[i] += g * a * b;
  }
  return OW_BODY_OK;
}

/* var = rate * var + the reversed step, and tally += 1. It refuses a tally of 100. */
static int step(ow_frame *frame) {
  SIZES;
  EACH(p, count) if (DATA(1)[p] == 100) {
    snprintf(frame->message, OW_MESSAGE_BYTES, "the tally is full");
    return OW_BODY_FAILED;
  }
  EACH(p, count) {
    DATA(1)[p] += 1;
    EACH(i, n) {
      const float kept = frame->scalars[2].as_float32 * DATA(0)[p * n + i];
      DATA(0)[p * n + i] = kept + DATA(2)[p * n + n - 1 - i];
    }
  }
  return OW_BODY_OK;
}

/* From a, b and g: the gradients of a * b. */
static void product_grad(const ow_block *block) {
  EACH(r, block->rows) EACH(i, block->n) {
    ROW(3)[i] = ROW(2)[i] * ROW(1)[i];
    ROW(4)[i] = ROW(2)[i] * ROW(0)[i];
  }
}

/* The same for sum(a * b) + shift, where g and the gradient of shift have one value a row. */
static void row_grad(const ow_block *block) {
  EACH(r, block->rows) {
    EACH(i, block->n) ROW(3)[i] = *ROW(2) * ROW(1)[i], ROW(4)[i] = *ROW(2) * ROW(0)[i];
    *ROW(5) = *ROW(2);
  }
}

static const ow_entry entries[] = {
    {"dot/float32", .body = dot},
    {"dot_grad/float32", .body = dot_grad},
    {"step/float32", .body = step},
    {"product_grad/float32", .loop = product_grad},
    {"row_grad/float32", .loop = row_grad},
    {NULL},
};
static const ow_entry *const units[] = {entries, NULL};
__attribute__((visibility("default"))) const ow_table ow_table_baseline = {OW_ABI_VERSION, units};
