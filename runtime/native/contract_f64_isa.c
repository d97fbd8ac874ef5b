/* Contractions in float64. */
#define REAL_BITS 64
#include "contract.inc"
