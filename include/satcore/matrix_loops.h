/* The kernels of linear algebra. vectors.h says what each does, and vector_loops.h includes them. */

SAT_LOOP double SAT(dot)(const double *a, const double *b, ptrdiff_t size) {
    V even = SAT(splat4)(0), odd = even;
    ptrdiff_t i = 0;
    if (size >= 64) { /* more sums at once, since each must wait for its last addition */
        enum { COUNT = 24 / SAT_WIDTH };
        W sums[COUNT];
        double lanes[24];
        for (int k = 0; k < COUNT; k++) sums[k] = SAT(splat)(0);
        for (; i + 24 <= size; i += 24)
            for (int k = 0; k < COUNT; k++)
                sums[k] = SAT(add_product)(sums[k], SAT(load)(a + i + k * SAT_WIDTH), SAT(load)(b + i + k * SAT_WIDTH));
        for (int k = 0; k < COUNT; k++) SAT(store)(lanes + k * SAT_WIDTH, sums[k]);
        for (int k = 0; k < 24; k += 8)
            even = SAT(add4)(even, SAT(load4)(lanes + k)), odd = SAT(add4)(odd, SAT(load4)(lanes + k + 4));
    }
    for (; i + 8 <= size; i += 8) {
        even = SAT(add_product4)(even, SAT(load4)(a + i), SAT(load4)(b + i));
        odd = SAT(add_product4)(odd, SAT(load4)(a + i + 4), SAT(load4)(b + i + 4));
    }
    if (i + 4 <= size) even = SAT(add_product4)(even, SAT(load4)(a + i), SAT(load4)(b + i)), i += 4;
    double sum = SAT(total)(SAT(add4)(even, odd));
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
        V a = SAT(splat4)(0), b = a, c = a, d = a;
        ptrdiff_t j = 0;
        for (; j + 4 <= width; j += 4) {
            V part = SAT(load4)(x + j);
            a = SAT(add_product4)(a, SAT(load4)(row[0] + j), part);
            b = SAT(add_product4)(b, SAT(load4)(row[1] + j), part);
            c = SAT(add_product4)(c, SAT(load4)(row[2] + j), part);
            d = SAT(add_product4)(d, SAT(load4)(row[3] + j), part);
        }
        SAT(store4)(out + first, SAT(totals)(a, b, c, d));
        for (; j < width; j++)
            for (int k = 0; k < 4; k++) out[first + k] += row[k][j] * x[j];
    }
}

SAT_LOOP void SAT(add_scaled)(double *y, double scale, const double *x, ptrdiff_t size) {
    ptrdiff_t i = 0;
    for (; size >= 64 && i + SAT_WIDTH <= size; i += SAT_WIDTH)
        SAT(store)(y + i, SAT(add_product)(SAT(load)(y + i), SAT(splat)(scale), SAT(load)(x + i)));
    for (; i + 4 <= size; i += 4)
        SAT(store4)(y + i, SAT(add_product4)(SAT(load4)(y + i), SAT(splat4)(scale), SAT(load4)(x + i)));
    for (; i < size; i++) y[i] += scale * x[i];
}

SAT_LOOP void SAT(add_outer)(double *matrix, ptrdiff_t stride, double scale, const double *u,
                             ptrdiff_t rows, const double *w, int lower) {
    for (ptrdiff_t i = 0; i < rows; i += 4) {
        double *a = matrix + i * stride, *b = a + stride, *c = b + stride, *d = c + stride;
        V ua = SAT(splat4)(scale * u[i]), ub = SAT(splat4)(scale * u[i + 1]);
        V uc = SAT(splat4)(scale * u[i + 2]), ud = SAT(splat4)(scale * u[i + 3]);
        for (ptrdiff_t j = 0, end = lower ? i + 4 : stride; j < end; j += 4) {
            V part = SAT(load4)(w + j);
            SAT(store4)(a + j, SAT(add_product4)(SAT(load4)(a + j), ua, part));
            SAT(store4)(b + j, SAT(add_product4)(SAT(load4)(b + j), ub, part));
            SAT(store4)(c + j, SAT(add_product4)(SAT(load4)(c + j), uc, part));
            SAT(store4)(d + j, SAT(add_product4)(SAT(load4)(d + j), ud, part));
        }
    }
}

SAT_LOOP double SAT(quadratic)(const double *matrix, ptrdiff_t stride, const double *x) {
    V sum = SAT(splat4)(0), half = SAT(splat4)(0.5);
    for (ptrdiff_t i = 0; i < stride; i += 4) {
        const double *row = matrix + i * stride;
        V own = SAT(load4)(x + i), part = SAT(mul4)(own, half);
        V a = SAT(mul4)(SAT(load4)(row + i), part);
        V b = SAT(mul4)(SAT(load4)(row + stride + i), part);
        V c = SAT(mul4)(SAT(load4)(row + 2 * stride + i), part);
        V d = SAT(mul4)(SAT(load4)(row + 3 * stride + i), part);
        for (ptrdiff_t j = 0; j < i; j += 4) {
            part = SAT(load4)(x + j);
            a = SAT(add_product4)(a, SAT(load4)(row + j), part);
            b = SAT(add_product4)(b, SAT(load4)(row + stride + j), part);
            c = SAT(add_product4)(c, SAT(load4)(row + 2 * stride + j), part);
            d = SAT(add_product4)(d, SAT(load4)(row + 3 * stride + j), part);
        }
        sum = SAT(add_product4)(sum, SAT(totals)(a, b, c, d), own);
    }
    return 2 * SAT(total)(sum);
}

/* The blocks below keep their sums in registers. Each sum takes its terms in the same order
 * whatever its block's size, so a path may choose the size that suits its registers. */
#define SAT_ACROSS (SAT_WIDTH == 8 ? 4 : 2)

/* Adds to a block of a product of matrices, which has `rows` rows and `across` wide values. */
SAT_LANE void SAT(add_block)(const sat_product *p, ptrdiff_t i, ptrdiff_t j, const int rows,
                             const int across) {
    W sums[4][4];
    double *out = p->out + i * p->out_stride + j;
    const double *left = p->left + i * p->left_stride, *right = p->right + j;
    for (int r = 0; r < rows; r++)
        for (int k = 0; k < across; k++)
            sums[r][k] = p->adds ? SAT(load)(out + r * p->out_stride + k * SAT_WIDTH) : SAT(splat)(0);
    for (ptrdiff_t term = 0; term < p->terms; term++, left += p->left_step, right += p->right_stride)
        for (int r = 0; r < rows; r++) {
            W factor = SAT(splat)(left[r * p->left_stride]);
            for (int k = 0; k < across; k++)
                sums[r][k] = SAT(add_product)(sums[r][k], factor, SAT(load)(right + k * SAT_WIDTH));
        }
    for (int r = 0; r < rows; r++)
        for (int k = 0; k < across; k++) SAT(store)(out + r * p->out_stride + k * SAT_WIDTH, sums[r][k]);
}

SAT_LANE void SAT(add_panel)(const sat_product *p, ptrdiff_t j, const int across) {
    ptrdiff_t i = p->lower ? j : 0;
    for (; i + 4 <= p->rows; i += 4) SAT(add_block)(p, i, j, 4, across);
    for (; i < p->rows; i++) SAT(add_block)(p, i, j, 1, across);
}

SAT_LOOP void SAT(multiply)(sat_product product) {
    const sat_product *p = &product;
    ptrdiff_t j = 0;
    for (; j + SAT_ACROSS * SAT_WIDTH <= p->columns; j += SAT_ACROSS * SAT_WIDTH)
        SAT(add_panel)(p, j, SAT_ACROSS);
    for (; SAT_ACROSS > 2 && j + 2 * SAT_WIDTH <= p->columns; j += 2 * SAT_WIDTH) SAT(add_panel)(p, j, 2);
    for (; j + SAT_WIDTH <= p->columns; j += SAT_WIDTH) SAT(add_panel)(p, j, 1);
    for (; j < p->columns; j++)
        for (ptrdiff_t i = p->lower ? j : 0; i < p->rows; i++) {
            double sum = p->adds ? p->out[i * p->out_stride + j] : 0;
            for (ptrdiff_t term = 0; term < p->terms; term++)
                sum += p->left[i * p->left_stride + term * p->left_step] * p->right[term * p->right_stride + j];
            p->out[i * p->out_stride + j] = sum;
        }
}

SAT_LOOP void SAT(tile_dots)(double *out, const double *base, const double *tiles, ptrdiff_t count,
                             const double *x, ptrdiff_t width) {
    for (ptrdiff_t first = 0; first < count; first += SAT_TILE) {
        W sums[SAT_IN_TILE];
        for (int k = 0; k < SAT_IN_TILE; k++)
            sums[k] = base ? SAT(load)(base + first + k * SAT_WIDTH) : SAT(splat)(0);
        for (ptrdiff_t j = 0; j < width; j++, tiles += SAT_TILE) {
            W factor = SAT(splat)(x[j]);
            for (int k = 0; k < SAT_IN_TILE; k++)
                sums[k] = SAT(add_product)(sums[k], factor, SAT(load)(tiles + k * SAT_WIDTH));
        }
        for (int k = 0; k < SAT_IN_TILE; k++) SAT(store)(out + first + k * SAT_WIDTH, sums[k]);
    }
}

/* Adds `rows` rows of a quadratic form, from the i-th, for `across` wide values of one tile. */
SAT_LANE void SAT(add_form_rows)(double *sums, const double *tile, const double *form, ptrdiff_t width,
                                 ptrdiff_t i, const int rows, const int across) {
    W inner[4][4];
    form += i * width;
    for (int r = 0; r < rows; r++)
        for (int k = 0; k < across; k++)
            inner[r][k] = SAT(mul)(SAT(splat)(form[r * width]), SAT(load)(tile + k * SAT_WIDTH));
    for (ptrdiff_t j = 1; j <= i; j++)
        for (int r = 0; r < rows; r++) {
            W factor = SAT(splat)(form[r * width + j]);
            for (int k = 0; k < across; k++)
                inner[r][k] = SAT(add_product)(inner[r][k], factor, SAT(load)(tile + j * SAT_TILE + k * SAT_WIDTH));
        }
    tile += i * SAT_TILE;
    for (int k = 0; k < across; k++) {
        W sum = SAT(load)(sums + k * SAT_WIDTH);
        for (int r = 0; r < rows; r++) {
            for (int j = 1; j <= r; j++)
                inner[r][k] = SAT(add_product)(inner[r][k], SAT(splat)(form[r * width + i + j]),
                                               SAT(load)(tile + j * SAT_TILE + k * SAT_WIDTH));
            sum = SAT(add_product)(sum, inner[r][k], SAT(load)(tile + r * SAT_TILE + k * SAT_WIDTH));
        }
        SAT(store)(sums + k * SAT_WIDTH, sum);
    }
}

SAT_LOOP void SAT(tile_quadratics)(double *out, const double *base, const double *tiles,
                                   ptrdiff_t count, const double *form, ptrdiff_t width) {
    enum { ACROSS = SAT_WIDTH == 8 ? 2 : 4, ROWS = 8 / ACROSS };
    for (ptrdiff_t first = 0; first < count; first += ACROSS * SAT_WIDTH) {
        const double *tile = tiles + first / SAT_TILE * SAT_TILE * width + first % SAT_TILE;
        ptrdiff_t i = 0;
        for (int k = 0; k < ACROSS * SAT_WIDTH; k += SAT_WIDTH)
            SAT(store)(out + first + k, base ? SAT(load)(base + first + k) : SAT(splat)(0));
        for (; i < width % ROWS; i++) SAT(add_form_rows)(out + first, tile, form, width, i, 1, ACROSS);
        for (; i < width; i += ROWS) SAT(add_form_rows)(out + first, tile, form, width, i, ROWS, ACROSS);
    }
}

#undef SAT_ACROSS
