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

/* A product of two matrices. The entry (i, j) of `out` is the sum, over the terms t in their order,
 * of left[i * left_stride + t * left_step] * right[t * right_stride + j]. With `adds`, it is added
 * to what was there. With `lower`, the entries above the diagonal may be left out. */
typedef struct {
    double *out;
    ptrdiff_t out_stride, rows, columns, terms;
    const double *left;
    ptrdiff_t left_stride, left_step;
    const double *right;
    ptrdiff_t right_stride;
    int adds, lower;
} sat_product;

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
    /* (numbers - centres) * factors, clipped to the limits. It tells whether all were within
     * `largest` of 0 before they were clipped, which no NaN is. */
    int (*standardise)(double *out, const double *numbers, const double *centres, const double *factors,
                       const double *limits, double largest, ptrdiff_t size);
    /* Its sizes and strides may be any, but it is fastest if the columns are a multiple of 8. */
    void (*multiply)(sat_product product);

    /* From here on, `count` is a multiple of SAT_TILE, or for the last two of 8. */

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
    /* Turns each score into the logarithm of its logistic function, plus `base`, to within 1e-8.
     * `slopes` gets the derivative of that. */
    void (*log_logistics)(double *scores, double *slopes, const double *base, ptrdiff_t count);
    /* Each normal distribution's chance of lying below the level. Returns their product. */
    double (*normal_cdfs)(double *out, const double *means, const double *inverse_deviations,
                          ptrdiff_t count, double level);
    /* (after - before) / (after + before), about half the growth of the logarithm. Returns their
     * sum. */
    double (*growths)(double *out, const double *before, const double *after, ptrdiff_t count);
} sat_vectors;

#endif
