/* The vector kernels, written once in the operations of lanes.h. vectors.h says what each does.
 * It has no include guard, since it is included once for each path. */

#include "satcore/lanes.h"

SAT_LOOP double SAT(dot)(const double *a, const double *b, ptrdiff_t size) {
    V even = SAT(splat)(0), odd = even;
    ptrdiff_t i = 0;
    if (size >= 64) { /* more sums at once, since each must wait for its last addition */
        V sums[8];
        for (int k = 0; k < 8; k++) sums[k] = even;
        for (; i + 32 <= size; i += 32)
            for (int k = 0; k < 8; k++)
                sums[k] = SAT(add_product)(sums[k], SAT(load)(a + i + 4 * k), SAT(load)(b + i + 4 * k));
        for (int k = 0; k < 8; k += 2)
            even = SAT(add)(even, sums[k]), odd = SAT(add)(odd, sums[k + 1]);
    }
    for (; i + 8 <= size; i += 8) {
        even = SAT(add_product)(even, SAT(load)(a + i), SAT(load)(b + i));
        odd = SAT(add_product)(odd, SAT(load)(a + i + 4), SAT(load)(b + i + 4));
    }
    if (i + 4 <= size) even = SAT(add_product)(even, SAT(load)(a + i), SAT(load)(b + i)), i += 4;
    double sum = SAT(total)(SAT(add)(even, odd));
    for (; i < size; i++) sum += a[i] * b[i];
    return sum;
}

SAT_LOOP void SAT(dots)(double *out, const double *matrix, ptrdiff_t stride, const int32_t *rows,
                        ptrdiff_t count, const double *x, ptrdiff_t width) {
    for (ptrdiff_t first = 0; first < count; first += 4) {
        const double *row[4];
        for (int k = 0; k < 4; k++) {
            ptrdiff_t i = first + k < count ? first + k : count - 1;
            row[k] = matrix + (rows ? rows[i] : i) * stride;
        }
        V a = SAT(splat)(0), b = a, c = a, d = a;
        ptrdiff_t j = 0;
        for (; j + 4 <= width; j += 4) {
            V part = SAT(load)(x + j);
            a = SAT(add_product)(a, SAT(load)(row[0] + j), part);
            b = SAT(add_product)(b, SAT(load)(row[1] + j), part);
            c = SAT(add_product)(c, SAT(load)(row[2] + j), part);
            d = SAT(add_product)(d, SAT(load)(row[3] + j), part);
        }
        SAT(store)(out + first, SAT(totals)(a, b, c, d));
        for (; j < width; j++)
            for (int k = 0; k < 4; k++) out[first + k] += row[k][j] * x[j];
    }
}

SAT_LOOP void SAT(add_scaled)(double *y, double scale, const double *x, ptrdiff_t size) {
    V factor = SAT(splat)(scale);
    ptrdiff_t i = 0;
    for (; i + 4 <= size; i += 4)
        SAT(store)(y + i, SAT(add_product)(SAT(load)(y + i), factor, SAT(load)(x + i)));
    for (; i < size; i++) y[i] += scale * x[i];
}

SAT_LOOP void SAT(add_outer)(double *matrix, ptrdiff_t stride, double scale, const double *u,
                             ptrdiff_t rows, const double *w, int lower) {
    for (ptrdiff_t i = 0; i < rows; i += 4) {
        double *a = matrix + i * stride, *b = a + stride, *c = b + stride, *d = c + stride;
        V ua = SAT(splat)(scale * u[i]), ub = SAT(splat)(scale * u[i + 1]);
        V uc = SAT(splat)(scale * u[i + 2]), ud = SAT(splat)(scale * u[i + 3]);
        for (ptrdiff_t j = 0, end = lower ? i + 4 : stride; j < end; j += 4) {
            V part = SAT(load)(w + j);
            SAT(store)(a + j, SAT(add_product)(SAT(load)(a + j), ua, part));
            SAT(store)(b + j, SAT(add_product)(SAT(load)(b + j), ub, part));
            SAT(store)(c + j, SAT(add_product)(SAT(load)(c + j), uc, part));
            SAT(store)(d + j, SAT(add_product)(SAT(load)(d + j), ud, part));
        }
    }
}

SAT_LOOP double SAT(quadratic)(const double *matrix, ptrdiff_t stride, const double *x) {
    V sum = SAT(splat)(0), half = SAT(splat)(0.5);
    for (ptrdiff_t i = 0; i < stride; i += 4) {
        const double *row = matrix + i * stride;
        V own = SAT(load)(x + i), part = SAT(mul)(own, half);
        V a = SAT(mul)(SAT(load)(row + i), part);
        V b = SAT(mul)(SAT(load)(row + stride + i), part);
        V c = SAT(mul)(SAT(load)(row + 2 * stride + i), part);
        V d = SAT(mul)(SAT(load)(row + 3 * stride + i), part);
        for (ptrdiff_t j = 0; j < i; j += 4) {
            part = SAT(load)(x + j);
            a = SAT(add_product)(a, SAT(load)(row + j), part);
            b = SAT(add_product)(b, SAT(load)(row + stride + j), part);
            c = SAT(add_product)(c, SAT(load)(row + 2 * stride + j), part);
            d = SAT(add_product)(d, SAT(load)(row + 3 * stride + j), part);
        }
        sum = SAT(add_product)(sum, SAT(totals)(a, b, c, d), own);
    }
    return 2 * SAT(total)(sum);
}

SAT_LOOP void SAT(tile_dots)(double *out, const double *base, const double *tiles, ptrdiff_t count,
                             const double *x, ptrdiff_t width) {
    for (ptrdiff_t first = 0; first < count; first += SAT_TILE) {
        V sums[4];
        for (int k = 0; k < 4; k++) sums[k] = base ? SAT(load)(base + first + 4 * k) : SAT(splat)(0);
        for (ptrdiff_t j = 0; j < width; j++, tiles += SAT_TILE) {
            V factor = SAT(splat)(x[j]);
            for (int k = 0; k < 4; k++)
                sums[k] = SAT(add_product)(sums[k], factor, SAT(load)(tiles + 4 * k));
        }
        for (int k = 0; k < 4; k++) SAT(store)(out + first + 4 * k, sums[k]);
    }
}

SAT_LOOP void SAT(tile_quadratics)(double *out, const double *base, const double *tiles,
                                   ptrdiff_t count, const double *form, ptrdiff_t width) {
    for (ptrdiff_t first = 0; first < count; first += SAT_TILE, tiles += width * SAT_TILE) {
        double *sums = out + first;
        for (int k = 0; k < SAT_TILE; k += 4)
            SAT(store)(sums + k, base ? SAT(load)(base + first + k) : SAT(splat)(0));
        /* Two rows at a time, so that each load of a tile serves twice. An odd first row is alone. */
        if (width % 2)
            for (int k = 0; k < SAT_TILE; k += 4) {
                V z = SAT(load)(tiles + k), row = SAT(mul)(SAT(splat)(form[0]), z);
                SAT(store)(sums + k, SAT(add_product)(SAT(load)(sums + k), row, z));
            }
        for (ptrdiff_t i = width % 2; i < width; i += 2) {
            const double *upper = form + i * width, *lower = upper + width;
            const double *at = tiles + i * SAT_TILE, *next = at + SAT_TILE;
            V a[4], b[4];
            for (int k = 0; k < 4; k++) {
                a[k] = SAT(splat)(0);
                b[k] = SAT(mul)(SAT(splat)(lower[i + 1]), SAT(load)(next + 4 * k));
            }
            for (ptrdiff_t j = 0; j <= i; j++) {
                V above = SAT(splat)(upper[j]), below = SAT(splat)(lower[j]);
                for (int k = 0; k < 4; k++) {
                    V z = SAT(load)(tiles + j * SAT_TILE + 4 * k);
                    a[k] = SAT(add_product)(a[k], above, z);
                    b[k] = SAT(add_product)(b[k], below, z);
                }
            }
            for (int k = 0; k < 4; k++) {
                V sum = SAT(add_product)(SAT(load)(sums + 4 * k), a[k], SAT(load)(at + 4 * k));
                SAT(store)(sums + 4 * k, SAT(add_product)(sum, b[k], SAT(load)(next + 4 * k)));
            }
        }
    }
}

SAT_LOOP void SAT(roots)(double *values, ptrdiff_t count, double scale) {
    V least = SAT(splat)(SAT_LEAST_VARIANCE), factor = SAT(splat)(scale);
    for (ptrdiff_t i = 0; i < count; i += 4)
        SAT(store)(values + i, SAT(mul)(SAT(root)(SAT(max)(SAT(load)(values + i), least)), factor));
}

SAT_LANE V SAT(reach)(const double *means, const double *deviations, V z, ptrdiff_t i) {
    V mean = SAT(load)(means + i);
    return deviations ? SAT(add_product)(mean, z, SAT(load)(deviations + i)) : mean;
}

SAT_LOOP double SAT(largest)(const double *means, const double *deviations, double z,
                             ptrdiff_t count) {
    V best[4], factor = SAT(splat)(z);
    double lanes[4];
    for (int k = 0; k < 4; k++) best[k] = SAT(splat)(-INFINITY);
    for (ptrdiff_t i = 0; i < count; i += SAT_TILE)
        for (int k = 0; k < 4; k++)
            best[k] = SAT(max)(SAT(reach)(means, deviations, factor, i + 4 * k), best[k]);
    SAT(store)(lanes, SAT(max)(SAT(max)(best[0], best[1]), SAT(max)(best[2], best[3])));
    double low = lanes[0] > lanes[1] ? lanes[0] : lanes[1];
    double high = lanes[2] > lanes[3] ? lanes[2] : lanes[3];
    return low > high ? low : high;
}

SAT_LOOP int32_t SAT(list_reaching)(int32_t *out, const double *means, const double *deviations,
                                    double z, ptrdiff_t count, double level) {
    V factor = SAT(splat)(z), least = SAT(splat)(level);
    int32_t listed = 0;
    for (ptrdiff_t i = 0; i < count; i += SAT_TILE) {
        unsigned bits = 0;
        for (int k = 0; k < SAT_TILE; k += 4)
            bits |= (unsigned)SAT(at_least)(SAT(reach)(means, deviations, factor, i + k), least) << k;
        for (; bits; bits &= bits - 1) out[listed++] = (int32_t)(i + sat_lowest_bit(bits));
    }
    return listed;
}

/* Formula 26.2.19 of Abramowitz and Stegun 1964, which is within 1.5e-7 and needs no exp. */
SAT_LOOP double SAT(normal_cdfs)(double *out, const double *means, const double *inverse_deviations,
                                 ptrdiff_t count, double level) {
    static const double terms[] = {0.0000488906, 0.0000380036, 0.0032776263,
                                   0.0211410061, 0.0498673470, 1};
    V zero = SAT(splat)(0), one = SAT(splat)(1), product = one, at = SAT(splat)(level);
    double lanes[4];
    for (ptrdiff_t i = 0; i < count; i += 4) {
        V z = SAT(mul)(SAT(sub)(at, SAT(load)(means + i)), SAT(load)(inverse_deviations + i));
        V size = SAT(min)(SAT(max)(z, SAT(sub)(zero, z)), SAT(splat)(12));
        V base = SAT(splat)(0.0000053830);
        for (int k = 0; k < 6; k++) base = SAT(add_product)(SAT(splat)(terms[k]), base, size);
        for (int k = 0; k < 4; k++) base = SAT(mul)(base, base);
        V tail = SAT(div)(SAT(splat)(0.5), base);
        V cdf = SAT(if_negative)(z, tail, SAT(sub)(one, tail));
        SAT(store)(out + i, cdf);
        product = SAT(max)(SAT(mul)(product, cdf), SAT(splat)(1e-60)); /* denormals are slow */
    }
    SAT(store)(lanes, product);
    return (lanes[0] * lanes[1]) * (lanes[2] * lanes[3]);
}

SAT_LOOP double SAT(growths)(double *out, const double *before, const double *after,
                             ptrdiff_t count) {
    V zero = SAT(splat)(0), sum = zero;
    for (ptrdiff_t i = 0; i < count; i += 4) {
        V low = SAT(load)(before + i), high = SAT(load)(after + i);
        V growth = SAT(div)(SAT(max)(SAT(sub)(high, low), zero), SAT(add)(high, low));
        SAT(store)(out + i, growth);
        sum = SAT(add)(sum, growth);
    }
    return SAT(total)(sum);
}

static const sat_vectors SAT(vectors) = {
    SAT(dot),       SAT(dots),          SAT(add_scaled),      SAT(add_outer),
    SAT(quadratic), SAT(tile_dots),     SAT(tile_quadratics), SAT(roots),
    SAT(largest),   SAT(list_reaching), SAT(normal_cdfs),     SAT(growths),
};

#undef V
#undef SAT
#undef SAT_PATH
#undef SAT_LANE
#undef SAT_LOOP
