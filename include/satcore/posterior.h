/* Draws from a Beta or a normal posterior, whole or only above a cut-off.
 *
 * A Beta draw is given as log-odds. There its density is log-concave for all shapes, like a normal
 * one, so the tangent of its logarithm at a cut-off bounds the tail by an exponential. */
#ifndef SATCORE_POSTERIOR_H
#define SATCORE_POSTERIOR_H

#include <math.h>

#include "inlining.h"
#include "numpy/random/distributions.h"
#include "random.h"

typedef struct {
    double first, second; /* (alpha, beta), or (mean, standard deviation) */
} sat_belief;

typedef struct {
    double level;
    double rate, rest; /* the x whose log-odds it is, and 1 - x */
} sat_cutoff;

/* For shape >= 1 (Marsaglia and Tsang 2000). Their log-acceptance is 3d times the remainder of
 * ln(1 + t) after its cubic term, whose bound is a far tighter squeeze than theirs at large shapes. */
SAT_HOT double sat_draw_gamma(bitgen_t *rng, double shape) {
    double d = shape - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        double t = c * random_standard_normal(rng), root = 1 + t, square = t * t;
        if (SAT_RARELY(root <= 0)) continue;
        double spare = 1 - sat_next_uniform(rng);
        if (!SAT_RARELY(spare * (root < 1 ? root : 1) <= 0.75 * d * square * square) ||
            log1p(-spare) < 3 * d * (log1p(t) - t + square / 2 - square * t / 3))
            return d * root * root * root;
    }
}

SAT_COLD double sat_draw_log_gamma(bitgen_t *rng, double shape) {
    if (shape >= 1) return log(sat_draw_gamma(rng, shape));
    double boosted = log(sat_draw_gamma(rng, shape + 1));
    return boosted - random_standard_exponential(rng) / shape;
}

SAT_HOT double sat_draw_beta(bitgen_t *rng, sat_belief belief) {
    if (SAT_RARELY(belief.first < 1 || belief.second < 1)) {
        double log_wins = sat_draw_log_gamma(rng, belief.first);
        return log_wins - sat_draw_log_gamma(rng, belief.second);
    }
    double wins = sat_draw_gamma(rng, belief.first);
    return log(wins / sat_draw_gamma(rng, belief.second));
}

static inline sat_cutoff sat_beta_cutoff(double level) {
    level = level < -300 ? -300 : level > 300 ? 300 : level;
    sat_cutoff cutoff = {level, 1 / (1 + exp(-level)), 1 / (1 + exp(level))};
    return cutoff;
}

/* ln Gamma(z), less Stirling's formula. */
static inline double sat_stirling_error(double z) {
    if (z < 15) return log(tgamma(z)) - (z - 0.5) * log(z) + z - 0.91893853320467274;
    double w = 1 / (z * z);
    return (1.0 / 12 - w * (1.0 / 360 - w * (1.0 / 1260 - w * (1.0 / 1680 - w / 1188)))) / z;
}

/* How fast the log-density falls at the cut-off. */
SAT_HOT double sat_beta_decay(sat_belief belief, sat_cutoff cutoff) {
    return belief.second * cutoff.rate - belief.first * cutoff.rest;
}

/* ln(part / whole), where part - whole = gap is known better than their difference. */
static inline double sat_log_ratio(double part, double whole, double gap) {
    return fabs(gap) < whole / 2 ? log1p(gap / whole) : log(part) - log(whole);
}

/* The mass under the tangent, or infinity if that does not fall. The density is in the saddle-point
 * form of Loader 2000, which keeps its digits at any count. */
static inline double sat_beta_tail(sat_belief belief, sat_cutoff cutoff) {
    double a = belief.first, b = belief.second, size = a + b;
    double decay = sat_beta_decay(belief, cutoff);
    if (!(decay > 0)) return INFINITY;
    double log_density = sat_stirling_error(size) - sat_stirling_error(a) - sat_stirling_error(b) -
                         a * sat_log_ratio(a / size, cutoff.rate, -decay / size) -
                         b * sat_log_ratio(b / size, cutoff.rest, decay / size);
    return exp(log_density) * sqrt(a * (b / size) / 6.2831853071795865) / decay;
}

/* How far, in logarithms, the density lies below its tangent, at that distance past the cut-off. */
static inline double sat_beta_shortfall(sat_belief belief, sat_cutoff cutoff, double past) {
    double bend = cutoff.rate < 0.5 && past < 700
                      ? log1p(cutoff.rate * expm1(past)) - cutoff.rate * past
                  : cutoff.rate < 0.5
                      ? log(cutoff.rate) + cutoff.rest * past
                      : log1p(cutoff.rest * expm1(-past)) + cutoff.rest * past;
    return (belief.first + belief.second) * bend;
}

static inline double sat_normal_tail(sat_belief belief, double level) {
    double z = (level - belief.first) / belief.second;
    return z > 0 ? exp(-z * z / 2) / (2.5066282746310005 * z) : INFINITY;
}

#endif
