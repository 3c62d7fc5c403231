"""The revenue family: rewards of 0 or more, most of them 0, in any unit.

An arm's chance of a sale has a Beta posterior. Its mean sale is shrunk towards that of all the arms
(Bühlmann 1967), the more so the more that sales vary. Every figure is relative to the pooled mean
sale, so no choice depends on the unit.
"""

import numpy as np

# Before any arm has two sales, their spread is taken to be 1, with the weight of this many sales.
cdef double PRIOR_SALES = 2
cdef double TINY = 1e-200


cdef Pool pool_of(const Tally* tallies, const Amounts* amounts, Py_ssize_t size) noexcept nogil:
    cdef double sales = 0, total = 0, squares = 0, deviations = PRIOR_SALES, freedom = PRIOR_SALES
    cdef double own_sales, mean_sale
    cdef Py_ssize_t arm
    for arm in range(size):
        own_sales = amounts[arm].sales
        sales += own_sales
        total += tallies[arm].sum
        squares += amounts[arm].squares
        if own_sales > 1 and tallies[arm].sum > 0:
            mean_sale = tallies[arm].sum / own_sales
            deviations += fmin(
                fmax(amounts[arm].squares / mean_sale / mean_sale - own_sales, 0),
                own_sales * own_sales,
            )
            freedom += own_sales - 1
    if not (sales > 0 and total > 0):
        return Pool(0, 1, 1, 1)
    mean_sale = fmin(fmax(total / sales, TINY), 1e100)
    return Pool(
        sales, mean_sale, deviations / freedom, fmin(fmax(squares / total, mean_sale), 1e100)
    )


def sale_sizes(const double[:, ::1] tallies not None, const double[:, ::1] amounts not None):
    """Give each arm's shrunk mean sale, the sales that it rests on, and the spread of sales."""
    cdef Py_ssize_t size = tallies.shape[0]
    if not size or amounts.shape[0] != size or tallies.shape[1] != 2 or amounts.shape[1] != 2:
        raise ValueError("each arm needs a count, a sum, a number of sales and a sum of squares")
    cdef Pool pool = pool_of(<const Tally*>&tallies[0, 0], <const Amounts*>&amounts[0, 0], size)
    cdef double borrowed = POOL_WEIGHT * pool.spread
    sales = np.asarray(amounts)[:, 0] + borrowed
    return (np.asarray(tallies)[:, 1] + borrowed * pool.size) / sales, sales, pool.spread
