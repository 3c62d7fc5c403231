/* The distribution function of a Beta variable. It takes no lock and sets no error.
 *
 * SciPy's betainc would be slower: the exact function here takes about half its time, as what
 * depends only on the shapes or only on the point is computed once, and the approximation a
 * twentieth or less. It also takes x itself, which underflows where a shape is tiny. */
#ifndef SATCORE_BETA_H
#define SATCORE_BETA_H

#include <math.h>

/* A point of (0, 1), with what every posterior needs of it. x may have underflowed to 0, or
 * rest to 0, while the logarithms are still exact. */
typedef struct {
    double x, rest, log_x, log_rest; /* rest is 1 - x */
} sat_point;

/* Above this, a shape only scales the variable, and the formulas below would lose their digits. */
#define SAT_LARGE_SHAPE 1e7

static inline sat_point sat_point_at(double logit) {
    double odds = exp(-fabs(logit)), log_larger = -log1p(odds), larger = 1 / (1 + odds);
    sat_point below = {odds * larger, larger, logit + log_larger, log_larger};
    sat_point above = {larger, odds * larger, log_larger, log_larger - logit};
    return logit < 0 ? below : above;
}

/* ln B(a, b), for sat_beta_log_cdf. */
static inline double sat_beta_log_normaliser(double a, double b) {
    a = fmin(a, SAT_LARGE_SHAPE);
    b = fmin(b, SAT_LARGE_SHAPE);
    return lgamma(a) + lgamma(b) - lgamma(a + b);
}

/* ln P(X <= x) by the continued fraction 8.17.22 of the NIST handbook (Olver et al. 2010), summed
 * forwards. It converges quickly for x < (a + 1) / (a + b + 2). */
static inline double sat_beta_log_lower_tail(double a, double b, double normaliser, sat_point at) {
    double earlier_top = 0, earlier_bottom = 1, value = 1;
    for (int m = 0; m < 500; m++) {
        double odd = -(a + m) * (a + b + m) * at.x / ((a + 2 * m) * (a + 2 * m + 1));
        double even = (m + 1) * (b - m - 1) * at.x / ((a + 2 * m + 1) * (a + 2 * m + 2));
        double top = value + odd * earlier_top, bottom = 1 + odd * earlier_bottom;
        double scale = 1 / (bottom + even), next = (top + even * value) * scale;
        earlier_top = top * scale;
        earlier_bottom = bottom * scale;
        int converged = fabs(next - value) < 1e-8 * fabs(next);
        value = next;
        if (converged) break;
    }
    return a * at.log_x + b * at.log_rest - normaliser + log(value / a);
}

static inline sat_point sat_point_mirrored(sat_point at) {
    sat_point mirrored = {at.rest, at.x, at.log_rest, at.log_x};
    return mirrored;
}

/* The point at which Beta(a, SAT_LARGE_SHAPE) has the probability that Beta(a, b) has at `at`. */
static inline sat_point sat_point_stretched(sat_point at, double b) {
    double ratio = b / SAT_LARGE_SHAPE, log_rest = at.log_rest * ratio, x = -expm1(log_rest);
    sat_point stretched = {x, exp(log_rest), x > 1e-280 ? log(x) : at.log_x + log(ratio), log_rest};
    return stretched;
}

/* ln P(X <= x), or -INFINITY. The smaller shape must be below a few thousand. */
static inline double sat_beta_log_cdf(double a, double b, double normaliser, sat_point at) {
    if (b > SAT_LARGE_SHAPE) {
        at = sat_point_stretched(at, b);
        b = SAT_LARGE_SHAPE;
    } else if (a > SAT_LARGE_SHAPE) {
        at = sat_point_mirrored(sat_point_stretched(sat_point_mirrored(at), a));
        a = SAT_LARGE_SHAPE;
    }
    if (at.x < (a + 1) / (a + b + 2)) return fmin(sat_beta_log_lower_tail(a, b, normaliser, at), 0);
    return log1p(-fmin(exp(sat_beta_log_lower_tail(b, a, normaliser, sat_point_mirrored(at))), 1));
}

/* The constant of sat_beta_deviate. Both shapes must be at least 1. */
static inline double sat_beta_deviance_constant(double a, double b) {
    double less = fmin(a, b) - 0.5, more = fmax(a, b) - 0.5, share = less / (less + more);
    return less * log(share) + more * log1p(-share);
}

/* The standard normal deviate with about the same P(X <= x), after Peizer and Pratt 1968. It needs
 * no logarithm and no branch. Its error is below 0.01 at shapes of 1, and 1e-5 from 100 on. */
static inline double sat_beta_deviate(double a, double b, double constant, sat_point at) {
    double wins = a - 0.5, losses = b - 0.5, size = wins + losses;
    double excess = losses * at.x - wins * at.rest;
    double deviance = constant - wins * at.log_x - losses * at.log_rest;
    /* At the centre the ratio below is 0/0, so a little of its limit is added to both sides. */
    double blend = 1e-5 - 1e-13 * constant;
    double stretch = (2 * fabs(deviance) + blend) * size /
                     ((size + 1.0 / 6) * (excess * excess + blend * size * at.x * at.rest));
    return (excess + (at.x - 0.5) / 3) * sqrt(stretch);
}

#endif
