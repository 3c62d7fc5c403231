/* The standard normal distribution's upper quantiles. */
#ifndef SATCORE_NORMAL_H
#define SATCORE_NORMAL_H

#include <math.h>

/* The x that is exceeded with probability `tail`, for 1e-300 <= tail <= 1/2. Formula 26.2.23 of
 * Abramowitz and Stegun 1964 is within 4.5e-4, and two of Halley's steps reach full precision. */
static inline double sat_normal_upper_quantile(double tail) {
    const double root_half = 0.70710678118654752, root_two_pi = 2.5066282746310005;
    double s = sqrt(-2 * log(tail));
    double x = s - (2.515517 + s * (0.802853 + s * 0.010328)) /
                       (1 + s * (1.432788 + s * (0.189269 + s * 0.001308)));
    for (int round = 0; round < 2; round++) {
        double newton = (erfc(x * root_half) / 2 - tail) * root_two_pi * exp(x * x / 2);
        x += newton / (1 - x * newton / 2);
    }
    return x;
}

#endif
