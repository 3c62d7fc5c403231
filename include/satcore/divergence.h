/* Kullback-Leibler divergences between reward distributions, and their inverses. */
#ifndef SATCORE_DIVERGENCE_H
#define SATCORE_DIVERGENCE_H

#include <math.h>

/* Takes 0 ln 0 = 0, and is infinite at q = 0 or 1 unless p = q. */
static inline double sat_bernoulli_kl(double p, double q) {
    double kl = 0;
    if (p > 0) kl += p * log(p / q);
    if (p < 1) kl += (1 - p) * log((1 - p) / (1 - q));
    return kl > 0 ? kl : 0;
}

static inline double sat_gaussian_kl(double p, double q, double scale) {
    double distance = (p - q) / scale;
    return distance * distance / 2;
}

/* The largest q with kl(p, q) <= level. The divergence is convex in q, so Newton's method from
 * above stays above the answer: stopping early only widens an interval. */
static inline double sat_bernoulli_upper(double p, double level) {
    if (p >= 1) return 1;
    double entropy = -(p > 0 ? p * log(p) : 0) - (1 - p) * log1p(-p);
    double by_pinsker = p + sqrt(level / 2), by_tail = -expm1(-(level + entropy) / (1 - p));
    double q = by_pinsker < by_tail ? by_pinsker : by_tail;
    for (int round = 0; round < 100 && p < q && q < 1; round++) {
        double step = (sat_bernoulli_kl(p, q) - level) * q * (1 - q) / (q - p);
        if (step <= 1e-12 * (q - p)) break;
        q -= step;
    }
    return q > p ? q : p;
}

static inline double sat_bernoulli_lower(double p, double level) {
    double q = 1 - sat_bernoulli_upper(1 - p, level);
    return q < p ? q : p;
}

#endif
