/* The vector kernels, written once in the operations of lanes.h. vectors.h says what each does.
 * It has no include guard, since it is included once for each path. */

#include "satcore/lanes.h"

#define SAT_IN_TILE (SAT_TILE / SAT_WIDTH)
#define SAT_IN_EIGHT (8 / SAT_WIDTH)

#include "satcore/matrix_loops.h"

SAT_LOOP void SAT(roots)(double *values, ptrdiff_t count, double scale) {
    W least = SAT(splat)(SAT_LEAST_VARIANCE), factor = SAT(splat)(scale);
    for (ptrdiff_t i = 0; i < count; i += SAT_WIDTH)
        SAT(store)(values + i, SAT(mul)(SAT(root)(SAT(max)(SAT(load)(values + i), least)), factor));
}

SAT_LANE W SAT(reach)(const double *means, const double *deviations, W z, ptrdiff_t i) {
    W mean = SAT(load)(means + i);
    return deviations ? SAT(add_product)(mean, z, SAT(load)(deviations + i)) : mean;
}

SAT_LOOP double SAT(largest)(const double *means, const double *deviations, double z,
                             ptrdiff_t count) {
    W best[SAT_IN_TILE], factor = SAT(splat)(z);
    double lanes[SAT_WIDTH];
    for (int k = 0; k < SAT_IN_TILE; k++) best[k] = SAT(splat)(-INFINITY);
    for (ptrdiff_t i = 0; i < count; i += SAT_TILE)
        for (int k = 0; k < SAT_IN_TILE; k++)
            best[k] = SAT(max)(SAT(reach)(means, deviations, factor, i + k * SAT_WIDTH), best[k]);
    for (int k = 1; k < SAT_IN_TILE; k++) best[0] = SAT(max)(best[k], best[0]);
    SAT(store)(lanes, best[0]);
    for (int half = SAT_WIDTH / 2; half; half /= 2)
        for (int k = 0; k < half; k++) lanes[k] = lanes[k] > lanes[k + half] ? lanes[k] : lanes[k + half];
    return lanes[0];
}

SAT_LOOP int32_t SAT(list_reaching)(int32_t *out, const double *means, const double *deviations,
                                    double z, ptrdiff_t count, double level) {
    W factor = SAT(splat)(z), least = SAT(splat)(level);
    int32_t listed = 0;
    /* Four tiles share one loop over their bits, since its end is hard to predict. */
    for (ptrdiff_t first = 0; first < count; first += 64) {
        uint64_t bits = 0;
        for (int i = 0; i < 64 && first + i < count; i += SAT_TILE)
            for (int k = i; k < i + SAT_TILE; k += SAT_WIDTH)
                bits |= (uint64_t)SAT(at_least)(SAT(reach)(means, deviations, factor, first + k), least) << k;
        for (; bits; bits &= bits - 1) out[listed++] = (int32_t)(first + sat_lowest_bit(bits));
    }
    return listed;
}

SAT_LANE W SAT(size_up_to)(W x, double most) {
    return SAT(min)(SAT(max)(x, SAT(sub)(SAT(splat)(0), x)), SAT(splat)(most));
}

SAT_LOOP int SAT(standardise)(double *out, const double *numbers, const double *centres,
                              const double *factors, const double *limits, double largest, ptrdiff_t size) {
    unsigned within = (1u << SAT_WIDTH) - 1, all = within;
    W zero = SAT(splat)(0), most = SAT(splat)(largest);
    ptrdiff_t i = 0;
    for (; i + SAT_WIDTH <= size; i += SAT_WIDTH) {
        W entry = SAT(mul)(SAT(sub)(SAT(load)(numbers + i), SAT(load)(centres + i)), SAT(load)(factors + i));
        W limit = SAT(load)(limits + i);
        within &= SAT(at_least)(most, entry) & SAT(at_least)(entry, SAT(sub)(zero, most));
        SAT(store)(out + i, SAT(min)(SAT(max)(entry, SAT(sub)(zero, limit)), limit));
    }
    for (; i < size; i++) {
        double entry = (numbers[i] - centres[i]) * factors[i];
        within = fabs(entry) <= largest ? within : 0;
        out[i] = entry < -limits[i] ? -limits[i] : entry > limits[i] ? limits[i] : entry;
    }
    return within == all;
}

/* The polynomial with those coefficients, of which the highest power's is first. */
SAT_LANE W SAT(polynomial)(W x, const double *coefficients, const int count) {
    W sum = SAT(splat)(coefficients[0]);
    for (int k = 1; k < count; k++) sum = SAT(add_product)(SAT(splat)(coefficients[k]), sum, x);
    return sum;
}

/* The exponential of a score's size is a power of its series. The logarithm of 1 plus the inverse
 * of that is twice an inverse hyperbolic tangent, whose series converges fast. */
SAT_LOOP void SAT(log_logistics)(double *scores, double *slopes, const double *base, ptrdiff_t count) {
    static const double exponential[] = {1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2, 1, 1};
    static const double tangent[] = {2. / 15, 2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3, 2};
    W zero = SAT(splat)(0), one = SAT(splat)(1);
    for (ptrdiff_t i = 0; i < count; i += SAT_WIDTH) {
        W score = SAT(load)(scores + i);
        W odds = SAT(polynomial)(SAT(mul)(SAT(size_up_to)(score, 40), SAT(splat)(1. / 32)), exponential, 7);
        for (int k = 0; k < 5; k++) odds = SAT(mul)(odds, odds);
        W rarer = SAT(div)(one, SAT(add)(odds, one)), z = SAT(div)(rarer, SAT(sub)(SAT(splat)(2), rarer));
        W logarithm = SAT(sub)(SAT(min)(score, zero), SAT(mul)(z, SAT(polynomial)(SAT(mul)(z, z), tangent, 8)));
        SAT(store)(scores + i, SAT(add)(logarithm, SAT(load)(base + i)));
        SAT(store)(slopes + i, SAT(if_negative)(score, SAT(sub)(one, rarer), rarer));
    }
}

/* Formula 26.2.19 of Abramowitz and Stegun 1964, which is within 1.5e-7 and needs no exp. */
SAT_LOOP double SAT(normal_cdfs)(double *out, const double *means, const double *inverse_deviations,
                                 ptrdiff_t count, double level) {
    static const double terms[] = {0.0000053830, 0.0000488906, 0.0000380036, 0.0032776263,
                                   0.0211410061, 0.0498673470, 1};
    W one = SAT(splat)(1), at = SAT(splat)(level), products[SAT_IN_EIGHT];
    double lanes[8];
    for (int k = 0; k < SAT_IN_EIGHT; k++) products[k] = one;
    for (ptrdiff_t first = 0; first < count; first += 8)
        for (int k = 0; k < SAT_IN_EIGHT; k++) {
            ptrdiff_t i = first + k * SAT_WIDTH;
            W z = SAT(mul)(SAT(sub)(at, SAT(load)(means + i)), SAT(load)(inverse_deviations + i));
            W base = SAT(polynomial)(SAT(size_up_to)(z, 12), terms, 7);
            for (int power = 0; power < 4; power++) base = SAT(mul)(base, base);
            W tail = SAT(div)(SAT(splat)(0.5), base);
            W cdf = SAT(if_negative)(z, tail, SAT(sub)(one, tail));
            SAT(store)(out + i, cdf);
            products[k] = SAT(max)(SAT(mul)(products[k], cdf), SAT(splat)(1e-36)); /* denormals are slow */
        }
    for (int k = 0; k < SAT_IN_EIGHT; k++) SAT(store)(lanes + k * SAT_WIDTH, products[k]);
    return ((lanes[0] * lanes[1]) * (lanes[2] * lanes[3])) * ((lanes[4] * lanes[5]) * (lanes[6] * lanes[7]));
}

SAT_LOOP double SAT(growths)(double *out, const double *before, const double *after,
                             ptrdiff_t count) {
    W zero = SAT(splat)(0), sums[SAT_IN_EIGHT];
    double lanes[8];
    for (int k = 0; k < SAT_IN_EIGHT; k++) sums[k] = zero;
    for (ptrdiff_t first = 0; first < count; first += 8)
        for (int k = 0; k < SAT_IN_EIGHT; k++) {
            ptrdiff_t i = first + k * SAT_WIDTH;
            W low = SAT(load)(before + i), high = SAT(load)(after + i);
            W growth = SAT(div)(SAT(max)(SAT(sub)(high, low), zero), SAT(add)(high, low));
            SAT(store)(out + i, growth);
            sums[k] = SAT(add)(sums[k], growth);
        }
    for (int k = 0; k < SAT_IN_EIGHT; k++) SAT(store)(lanes + k * SAT_WIDTH, sums[k]);
    return ((lanes[0] + lanes[1]) + (lanes[2] + lanes[3])) + ((lanes[4] + lanes[5]) + (lanes[6] + lanes[7]));
}

static const sat_vectors SAT(vectors) = {
    SAT(dot),         SAT(dots),          SAT(add_scaled),    SAT(add_outer),       SAT(quadratic),
    SAT(standardise), SAT(multiply),      SAT(tile_dots),     SAT(tile_quadratics), SAT(roots),
    SAT(largest),     SAT(list_reaching), SAT(log_logistics), SAT(normal_cdfs),     SAT(growths),
};

#undef SAT
#undef SAT_PATH
#undef SAT_LANE
#undef SAT_LOOP
#undef SAT_WIDTH
