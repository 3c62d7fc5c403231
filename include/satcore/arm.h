/* An arm, as the kernels know it: its position in the catalogue. */
#ifndef SATCORE_ARM_H
#define SATCORE_ARM_H

#include <stdint.h>

typedef int32_t sat_arm;

#define SAT_NO_ARM (-1)

#endif
