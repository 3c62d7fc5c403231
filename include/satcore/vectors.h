/* The table of vector kernels that the contextual models use. vector_paths.h fills it.
 *
 * A `stride` is a multiple of 4, and a square matrix has that many rows, padded with zeros. A tile
 * holds SAT_TILE vectors side by side: first all their first entries, then all their second. */
#ifndef SATCORE_VECTORS_H
#define SATCORE_VECTORS_H

#include <stddef.h>
#include <stdint.h>

#define SAT_TILE 16
#define SAT_LEAST_VARIANCE 1e-30

typedef struct {
    double (*dot)(const double *a, const double *b, ptrdiff_t size);
    /* Each row's product with x: of the listed rows, or without a list of the first `count`. It
     * writes up to the next multiple of 4. The stride may be any. */
    void (*dots)(double *out, const double *matrix, ptrdiff_t stride, const int32_t *rows,
                 ptrdiff_t count, const double *x, ptrdiff_t width);
    /* y += scale x */
    void (*add_scaled)(double *y, double scale, const double *x, ptrdiff_t size);
    /* matrix += scale u w', for `rows` rounded up to 4. With `lower`, only the lower triangle. */
    void (*add_outer)(double *matrix, ptrdiff_t stride, double scale, const double *u,
                      ptrdiff_t rows, const double *w, int lower);
    /* x' matrix x, for a symmetric matrix. */
    double (*quadratic)(const double *matrix, ptrdiff_t stride, const double *x);

    /* From here on, `count` is a multiple of SAT_TILE, or for the last two of 4. */

    /* base + z x, for each vector z of the tiles. A NULL base is 0. */
    void (*tile_dots)(double *out, const double *base, const double *tiles, ptrdiff_t count,
                      const double *x, ptrdiff_t width);
    /* base + the sum of form[i][j] z[i] z[j] over j <= i. The form has `width` columns. */
    void (*tile_quadratics)(double *out, const double *base, const double *tiles, ptrdiff_t count,
                            const double *form, ptrdiff_t width);
    /* Turns variances into `scale` times their roots. */
    void (*roots)(double *values, ptrdiff_t count, double scale);
    /* The largest mean + z deviation. NULL deviations are 0. */
    double (*largest)(const double *means, const double *deviations, double z, ptrdiff_t count);
    /* Lists the places where that sum reaches the level, and returns their number. */
    int32_t (*list_reaching)(int32_t *out, const double *means, const double *deviations, double z,
                             ptrdiff_t count, double level);
    /* Each normal distribution's chance of lying below the level. Returns their product. */
    double (*normal_cdfs)(double *out, const double *means, const double *inverse_deviations,
                          ptrdiff_t count, double level);
    /* (after - before) / (after + before), about half the growth of the logarithm. Returns their
     * sum. */
    double (*growths)(double *out, const double *before, const double *after, ptrdiff_t count);
} sat_vectors;

#endif
