/* The thread's floating-point control word. */
#ifndef OW_FP_MODE_H
#define OW_FP_MODE_H

#include <stdint.h>

typedef uint64_t ow_fp_mode;

#if defined(__x86_64__)
#include <xmmintrin.h>

#define OW_FLUSH_DENORMALS 0x8040u /* FTZ and DAZ */

static inline ow_fp_mode ow_get_fp_mode(void) { return _mm_getcsr(); }
static inline void ow_set_fp_mode(ow_fp_mode mode) { _mm_setcsr((unsigned)mode); }

#elif defined(__aarch64__)

#define OW_FLUSH_DENORMALS (1u << 24) /* FZ */

static inline ow_fp_mode ow_get_fp_mode(void) {
  ow_fp_mode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static inline void ow_set_fp_mode(ow_fp_mode mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else
#error "opwright supports x86-64 and arm64"
#endif

#endif
