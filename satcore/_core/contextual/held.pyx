"""Follows many shared weights through the rows, without touching their matrices at each one.

A site needs only its score's mean and variance. The variance changes slowly, so the covariance is
held until it is stale. The mean follows every few rows, since sites that were all worked out at one
mean would overshoot when the rewards are a surprise. The sites wait, and enter the shared sums in
bulk. Solving from those sums then replaces the mean and the covariance.
"""

from libc.math cimport fabs
from libc.string cimport memcpy, memset

from satcore._core.contextual.algebra cimport multiply
from satcore._core.contextual.model cimport MOST_WAITING, Held, held_vector, is_large
from satcore._core.contextual.products cimport (
    Products,
    add_product,
    finish_products,
    start_products,
)
from satcore._core.contextual.vectors cimport vectors

# The shares by which one row that is held back may raise a score's precision, and all of them.
cdef double SHARPEST_ROW = 0.1
cdef double MOST_NARROWING = 0.25
# The mean follows after this many rows, or sooner if they may move a score this far.
cdef double MOST_PULLING = 32
cdef double MOST_TRAVEL = 0.5
cdef double LEEWAY = 4  # the factor on all four for a large model

# An estimate of a variance is checked at every so many rows, and each check fades the earlier ones.
# It is used while its mean error is within a sum of two parts: a fixed one, which misjudges a rate
# by 0.5%, and a share of the variance itself.
cdef size_t CHECK_EVERY = 32
cdef double FADING = 0.95, FEWEST_CHECKS = 10
cdef double FIXED_ERROR = 0.01, RELATIVE_ERROR = 0.25


cdef void start_holding(Model model) noexcept nogil:
    """Start afresh from a posterior that has just been solved."""
    memset(model.held, 0, 8 * model.shape.held)
    note_diagonal(model)
    mean_context(model, held_vector(model, CENTRE))


cdef void note_diagonal(Model model) noexcept nogil:
    cdef double* diagonal = held_vector(model, DIAGONAL)
    cdef Py_ssize_t j
    for j in range(model.shape.shared):
        diagonal[j] = model.shared.covariance[j * (model.shape.shared_stride + 1)]


cdef void mean_context(Model model, double* context) noexcept nogil:
    """The mean of the contexts so far, each weighed by its site's precision."""
    cdef Py_ssize_t i, step = model.shape.item * model.shape.shared_stride
    cdef double total = model.shared.gram[0]
    if model.shape.held and held_vector(model, CENTRE)[0]:  # so that no waiting site matters
        memcpy(context, held_vector(model, CENTRE), 8 * model.shape.context)
        return
    for i in range(model.shape.context if model.shape.item else 0):
        context[i] = model.shared.gram[i * step] / total if i and total > 1e-9 else i == 0


cdef double held_variance(Model model, const double* features, double* room) noexcept nogil:
    """Give the variance that the shared weights add to a score.

    Where the features are hardly correlated, a multiple of what the covariance's diagonal gives is
    close enough, and spares reading the whole matrix.
    """
    cdef Held* held = model.held
    cdef Py_ssize_t j, stride = model.shape.shared_stride
    if not is_large(model):
        return max(vectors.quadratic(model.shared.covariance, stride, features), 0.0)
    for j in range(stride):
        room[j] = features[j] * features[j]
    cdef double rough = vectors.dot(room, held_vector(model, DIAGONAL), stride)
    cdef double estimate = rough * (held.exact / held.rough if held.rough > 0 else 1)
    if (
        0 < held.rows < 1e15 and <size_t>held.rows % CHECK_EVERY and held.checks >= FEWEST_CHECKS
        and held.error <= FIXED_ERROR * held.checks + RELATIVE_ERROR * held.exact
    ):
        return estimate
    cdef double exact = max(vectors.quadratic(model.shared.covariance, stride, features), 0.0)
    held.error = FADING * held.error + (fabs(exact - estimate) if held.checks else 0)
    held.checks, held.exact = FADING * held.checks + 1, FADING * held.exact + exact
    held.rough = FADING * held.rough + rough
    return exact


cdef inline double leeway(Model model) noexcept nogil:
    return LEEWAY if is_large(model) else 1


cdef bint is_stale(Model model) noexcept nogil:
    return model.held.narrowing > MOST_NARROWING * leeway(model)


cdef bint can_hold(Model model, double variance, double precision) noexcept nogil:
    """Tell whether the covariance may ignore a row, given the variance that it gives its score."""
    return precision * variance <= SHARPEST_ROW * leeway(model) and not is_stale(model)


cdef void hold_row(Model model, const double* features, double variance, double precision,
                   double surprise) noexcept nogil:
    """Take in a row without changing the covariance.

    The narrowing is measured along the mean's latest move. That is a random mixture of the latest
    rows, so it also notices traffic that has turned to a few weights of which little is known.
    """
    cdef Held* held = model.held
    cdef Py_ssize_t stride = model.shape.shared_stride
    cdef double* pull = held_vector(model, PULL)
    cdef double* step = held_vector(model, STEP)
    cdef double along = vectors.dot(features, step, stride)
    if held.step_size > 0:
        held.narrowing += precision * along * along / held.step_size
    vectors.add_scaled(pull, surprise, features, stride)
    held.travel += fabs(surprise) * variance
    held.pulling += 1
    if held.pulling >= MOST_PULLING * leeway(model) or held.travel > MOST_TRAVEL * leeway(model):
        multiply(step, model.shared.covariance, pull, stride)
        vectors.add_scaled(model.shared.mean, 1, step, stride)
        held.step_size, held.travel, held.pulling = vectors.dot(step, pull, stride), 0, 0
        model.summarised = False
        memset(pull, 0, 8 * stride)


cdef void add_shared_site(Model model, Arm arm, const double* link, Site site) noexcept nogil:
    """Add a site to the shared sums, or let it wait for others if there are many shared weights."""
    cdef Products products
    if not model.shape.held:
        products = start_products(model, model.shared.gram, model.shared.moments, 1)
        add_product(&products, model, arm, site.precision, site.moment, link)
        return
    cdef double* row = model.waiting_sites + model.waiting * (3 + model.shape.link)
    row[0], row[1], row[2] = arm, site.precision, site.moment
    memcpy(row + 3, link, 8 * model.shape.link)
    model.waiting += 1
    if model.waiting == MOST_WAITING:
        add_waiting(model)


cdef void add_waiting(Model model) noexcept nogil:
    cdef Products products = start_products(
        model, model.shared.gram, model.shared.moments, model.waiting
    )
    cdef const double* row
    cdef Py_ssize_t i
    for i in range(model.waiting):
        row = model.waiting_sites + i * (3 + model.shape.link)
        add_product(&products, model, <Arm>row[0], row[1], row[2], row + 3)
    finish_products(&products, model)
    model.waiting = 0


cdef void catch_up(Model model) noexcept nogil:
    """Add the sites that wait to the shared sums."""
    if model.waiting:
        add_waiting(model)
    if model.amounts is not None:
        catch_up(model.amounts)
