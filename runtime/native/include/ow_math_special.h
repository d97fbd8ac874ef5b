/* The vector math that few kernels need, so that the others do not have to parse it. All that
 * ow_math.h says holds here too.
 *
 *   ow_<name>_f32, ow_<name>_f64   exp2 log2 sinh cosh erfc tan asin acos atan atan2 lgamma digamma
 *   ow_tan_near_*                  as ow_sin_near_* */
#ifndef OW_MATH_SPECIAL_H
#define OW_MATH_SPECIAL_H

#include "ow_math.h"
#include "ow_math_special_fits.h"

/* pi = OWM_PI + OWM_PI_LO */
#define OWM_PI ((owm_real)3.14159265358979323846)
#define OWM_PI_LO OWM_PICK(-0x1.777a5cp-24f, 0x1.1a62633145c07p-53)

#define OWM_WIDTH 64
#include "ow_math_angle.h"
#include "ow_math_gamma.h"
#include "ow_math_growth.h"
#undef OWM_WIDTH

#define OWM_WIDTH 32
#include "ow_math_angle.h"
#include "ow_math_gamma.h"
#include "ow_math_growth.h"
#undef OWM_WIDTH

#endif
