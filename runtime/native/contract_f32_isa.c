/* Contractions in float32. */
#define REAL_BITS 32
#include "contract.inc"
