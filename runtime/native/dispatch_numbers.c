/* Python numbers as scalar tensors. Doubtful cases are declined, and left to the slow path. */
#include "dispatch.h"

#include <math.h>

#include "include/ow_half.h"

#define EXACT_IN_DOUBLE ((int64_t)1 << 53)

#define STORE(Type, value) (*(Type *)destination = (Type)(value), true)
#define STORE_IF_EXACT(Type, value) ((Type)(value) == (value) && STORE(Type, value))

static uint16_t narrow(float value, ow_dtype dtype) {
  return dtype == OW_FLOAT16 ? ow_float_to_float16(value).bits : ow_float_to_bfloat16(value).bits;
}

static bool store_half(double value, ow_dtype dtype, void *destination) {
  const float single = (float)value;
  const uint16_t bits = narrow(single, dtype);
  const uint16_t infinity = narrow(copysignf(INFINITY, single), dtype);
  if (bits == infinity && !isinf(value)) return false;
  /* Rounding twice can differ from rounding once, if the first lands on a tie of the second. */
  if (single != value && narrow(nextafterf(single, INFINITY), dtype) !=
                             narrow(nextafterf(single, -INFINITY), dtype))
    return false;
  return STORE(uint16_t, bits);
}

static bool store_float(double value, ow_dtype dtype, void *destination) {
  switch (dtype) {
    case OW_FLOAT16:
    case OW_BFLOAT16: return store_half(value, dtype, destination);
    case OW_FLOAT32: return (isinf(value) || !isinf((float)value)) && STORE(float, value);
    case OW_FLOAT64: return STORE(double, value);
    default: return false;
  }
}

static bool store_integer(int64_t value, ow_dtype dtype, void *destination) {
  switch (dtype) {
    case OW_INT8: return STORE_IF_EXACT(int8_t, value);
    case OW_INT16: return STORE_IF_EXACT(int16_t, value);
    case OW_INT32: return STORE_IF_EXACT(int32_t, value);
    case OW_INT64: return STORE(int64_t, value);
    case OW_UINT8: return STORE_IF_EXACT(uint8_t, value);
    case OW_UINT16: return STORE_IF_EXACT(uint16_t, value);
    case OW_UINT32: return STORE_IF_EXACT(uint32_t, value);
    case OW_UINT64: return value >= 0 && STORE(uint64_t, value);
    default:
      return value >= -EXACT_IN_DOUBLE && value <= EXACT_IN_DOUBLE &&
             store_float((double)value, dtype, destination);
  }
}

bool ow_store_number(PyObject *number, ow_dtype dtype, void *destination) {
  if (PyFloat_CheckExact(number)) return store_float(PyFloat_AsDouble(number), dtype, destination);
  if (dtype == OW_BOOL) return PyBool_Check(number) && STORE(uint8_t, number == Py_True);
  /* The signature has shown that it fits in 64 bits. */
  return store_integer(PyLong_AsLongLong(number), dtype, destination);
}
