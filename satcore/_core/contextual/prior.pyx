"""A model's prior, which it learns from its own posterior by empirical Bayes (MacKay 1992).

Weights of one kind share a variance: the arms' offsets, their other own weights, and the shared
ones for the context, the item, their products and the pair. A feature whose mean square is above 1
gets a narrower prior, as if it had been scaled. The own weights also learn their mean over the
arms.
"""

from satcore._core.contextual.model cimport Gaussian, block_of
from satcore._core.structures cimport Arm

# The variances before any data, and how many well-known weights they count for.
cdef double OFFSET_VARIANCE = 9
cdef double ITEM_OFFSET_VARIANCE = 0.25
cdef double OWN_VARIANCE = 0.1
cdef double SHARED_VARIANCE = 0.3
cdef double OFFSET_STRENGTH = 0.05
cdef double OWN_STRENGTH = 0.01  # so weak that features which are only noise soon cost nothing
cdef double SHARED_STRENGTH = 5
cdef double FEATURE_STRENGTH = 50  # of all the features' variance, against one feature's own
cdef double MEAN_STRENGTH = 10  # the arms that a mean of 0 counts for

cdef double WIDEST = 1e6
# The first rewards are learned before any feature's size is known. So the first fit ignores the
# weight of a feature whose mean square is above this: it has had far too wide a prior.
cdef double UNSCALED = 10


cdef enum:
    CONSTANT, OF_CONTEXT, OF_ITEM, OF_PRODUCT, OF_PAIR, KINDS


# What some weights' posterior says of their prior's variance.
ctypedef struct Evidence:
    double squares  # of their distances from the prior's mean, in units of the noise
    double known    # how many of them the data have determined


cdef inline double variance_from(Evidence evidence, double usual, double strength) noexcept nogil:
    cdef double variance = (evidence.squares + strength * usual) / (evidence.known + strength)
    return variance if variance < WIDEST else WIDEST


cdef inline double share_known(double posterior_variance, double prior_variance) noexcept nogil:
    return min(max(1 - posterior_variance / prior_variance, 0.0), 1.0)


cdef inline bint is_first_fit(Model model) noexcept nogil:
    return model.tallies.since_refit >= model.tallies.observations


cdef int kind_of(Model model, Py_ssize_t weight) noexcept nogil:
    if weight >= model.shape.products:
        return OF_PAIR
    if weight < model.shape.item:
        return OF_ITEM if weight else CONSTANT
    return OF_PRODUCT if weight % model.shape.item else OF_CONTEXT


cdef double usual_variance(Model model, int kind) noexcept nogil:
    if kind == CONSTANT:
        return OFFSET_VARIANCE if model.logistic else WIDEST
    return SHARED_VARIANCE / (item_size(model) if kind == OF_PRODUCT else 1)


cdef double item_size(Model model) noexcept nogil:
    """The sum of the mean squares of an item's entries. A category counts once, however wide."""
    cdef double size = 0, total = model.shared.gram[0]
    cdef Py_ssize_t j
    if not total > 1e-100:
        return model.shape.item
    for j in range(1, model.shape.item):
        size += min(model.shared.gram[j * (model.shape.shared_stride + 1)] / total, 1.0)
    return max(size, 1.0)


cdef void start_prior(Model model) noexcept nogil:
    """Set the prior before any data. A logistic model's constant always has a wide one."""
    cdef Py_ssize_t j
    cdef double fixed = model.fixed_variance
    cdef double usual[KINDS]
    cdef bint wide_constant = model.logistic or not fixed
    for j in range(model.shape.own):
        model.own_prior_variance[j] = fixed or OWN_VARIANCE
    for j in range(KINDS):
        usual[j] = usual_variance(model, j)
    for j in range(model.shape.shared):
        model.shared_prior_variance[j] = fixed or usual[kind_of(model, j)]
    if model.shape.item:
        model.own_prior_variance[0] = fixed or ITEM_OFFSET_VARIANCE
        if wide_constant:
            model.shared_prior_variance[0] = usual_variance(model, CONSTANT)
    elif wide_constant:
        model.own_prior_variance[0] = OFFSET_VARIANCE


cdef void restart_prior(Model model) noexcept nogil:
    """Forget a prior that was fitted to other units. The offsets get the sites' mean score."""
    cdef double precision = 1 / OFFSET_VARIANCE, moment = 0
    cdef Py_ssize_t j
    cdef Arm arm
    start_prior(model)
    for j in range(model.shape.own):
        model.own_prior_mean[j] = 0
    for arm in range(0 if model.shape.item else model.size):
        if model.counts[arm]:
            precision += block_of(model, arm).own.gram[0]
            moment += block_of(model, arm).own.moments[0]
    model.own_prior_mean[0] = moment / precision


cdef void fit_prior(Model model) noexcept nogil:
    """Take one step towards the prior under which the data are most likely.

    The model's `weights` must be summarised. The caller then solves the posterior again.
    """
    cdef double total_precision = fit_own(model)
    if model.shape.shared:
        fit_shared(model, total_precision)


cdef double fit_own(Model model) noexcept nogil:
    """Fit the own weights' prior, and return the sum of all the sites' precisions."""
    cdef Py_ssize_t j, size = model.shape.own, stride = model.shape.own_stride
    cdef Evidence* evidence = <Evidence*>model.scratch  # by weight, as are the next two
    cdef double* gaps = model.scratch + 2 * stride
    cdef double* sizes = gaps + stride
    cdef double gap, tried = 0, noise = model.noise()
    cdef Gaussian own
    cdef Arm arm
    for j in range(4 * stride):
        model.scratch[j] = 0
    for arm in range(model.size):
        if model.counts[arm]:
            own, tried = block_of(model, arm).own, tried + 1
            for j in range(size):
                gap = model.weights[arm * (stride if size > 1 else 1) + j] - model.own_prior_mean[j]
                gaps[j] += gap
                sizes[j] += own.gram[j * stride + j]
                evidence[j].squares += gap * gap / noise
                evidence[j].known += share_known(
                    own.covariance[j * stride + j], model.own_prior_variance[j]
                )
    cdef double total_precision = max(sizes[0], 1e-100), pooled_variance
    cdef Evidence pooled = Evidence(0, 0)
    cdef bint is_first = is_first_fit(model)
    for j in range(1, size):
        sizes[j] = max(sizes[j] / total_precision, 1.0)
        if is_first and sizes[j] > UNSCALED:
            evidence[j], gaps[j] = Evidence(0, 0), 0
        evidence[j].squares *= sizes[j]
        pooled.squares += evidence[j].squares
        pooled.known += evidence[j].known
    pooled_variance = variance_from(pooled, OWN_VARIANCE, OWN_STRENGTH)
    for j in range(1, size):
        model.own_prior_variance[j] = (
            variance_from(evidence[j], pooled_variance, FEATURE_STRENGTH) / sizes[j]
        )
        model.own_prior_mean[j] = (
            (tried * model.own_prior_mean[j] + gaps[j]) / (tried + MEAN_STRENGTH)
        )
    model.own_prior_variance[0] = variance_from(
        evidence[0], ITEM_OFFSET_VARIANCE if model.shape.item else OFFSET_VARIANCE, OFFSET_STRENGTH
    )
    if not model.shape.item:  # with items, the shared constant is the offsets' mean
        model.own_prior_mean[0] += gaps[0] / (evidence[0].known + 1)
    return total_precision


cdef void fit_shared(Model model, double total_precision) noexcept nogil:
    cdef Py_ssize_t j, stride = model.shape.shared_stride
    cdef double* sizes = model.scratch
    cdef Evidence evidence[KINDS]
    cdef double noise = model.noise()
    cdef int kind
    if model.shape.item:  # it also has the sites of the arms that have been removed
        total_precision = max(total_precision, model.shared.gram[0])
    for kind in range(KINDS):
        evidence[kind] = Evidence(0, 0)
    for j in range(model.shape.shared):
        kind = kind_of(model, j)
        sizes[j] = max(model.shared.gram[j * stride + j] / total_precision, 1.0)
        if is_first_fit(model) and sizes[j] > UNSCALED:
            continue
        evidence[kind].squares += sizes[j] * model.shared.mean[j] * model.shared.mean[j] / noise
        evidence[kind].known += share_known(
            model.shared.covariance[j * stride + j], model.shared_prior_variance[j]
        )
    cdef double variances[KINDS]
    for kind in range(KINDS):
        variances[kind] = variance_from(
            evidence[kind], usual_variance(model, kind), SHARED_STRENGTH
        )
    for j in range(model.shape.shared):
        kind = kind_of(model, j)
        if kind != CONSTANT:
            model.shared_prior_variance[j] = variances[kind] / sizes[j]
