from libc.math cimport fmax, fmin

from satcore._core.models.family cimport Belief, Tally


# What the revenue family keeps of an arm, besides its tally. A sale is a reward above 0.
ctypedef struct Amounts:
    double sales
    double squares  # the sum of the rewards' squares


# What the sales of all the arms say of any one arm's.
ctypedef struct Pool:
    double sales       # how many it was estimated from
    double size        # the mean sale
    double spread      # the variance of one arm's sales, over the square of their mean
    double dispersion  # the rewards' sum of squares over their sum


cdef enum:
    # A belief is a Beta distribution whose odds are the mean reward in units of this many mean
    # sales. At such small odds it is a gamma distribution, and the Beta family's code serves it.
    SALES_IN_UNIT = 10_000
    # The pooled size counts as this many times `spread` of an arm's own sales. That is, before any
    # sale the arms' mean sales are taken to differ by about a half.
    POOL_WEIGHT = 4
    # A draw takes the sales after the first to say this many times as much as they do. Sales are
    # so rare and uneven that draws from the posterior itself explore too long. Both numbers were
    # tuned on the first six shops of the `revenue` benchmark.
    SHARPNESS = 3


cdef Pool pool_of(const Tally* tallies, const Amounts* amounts, Py_ssize_t size) noexcept nogil


cdef inline Belief revenue_posterior(Belief prior, Pool pool, Tally tally,
                                     double sales) noexcept nogil:
    """The belief with the mean and the variance of the chance of a sale times the mean sale."""
    cdef double wins = prior.first + sales, losses = prior.second + fmax(tally.count - sales, 0)
    cdef double borrowed = POOL_WEIGHT * pool.spread
    cdef double size = fmin((tally.sum / pool.size + borrowed) / (sales + borrowed), 1e30)
    cdef double relative_variance = (
        losses / (wins * (wins + losses + 1)) + pool.spread / (sales + borrowed)
    )
    cdef double shape = fmax(1 / relative_variance, fmin(prior.first, 1))
    return Belief(shape, shape * SALES_IN_UNIT * (wins + losses) / (wins * size))
