from satcore._core.contextual.vectors cimport TILE, in_tiles
from satcore._core.structures cimport Arm


cdef enum:
    # The most numbers in an input, and the most weights in one Gaussian. Inverting one cannot be
    # interrupted, and takes about a second at this size.
    MOST_WEIGHTS = 2048
    INPUT_ROOM = MOST_WEIGHTS + 8  # with the zeros that follow an input
    FEWEST_SHARED_TO_HOLD = 48  # with fewer shared weights, an update of rank one is about as fast
    MANY_SHARED = 200  # from here on, a model gives up some exactness between solvings for speed
    MOST_WAITING = 512  # of the sites that have yet to enter the shared sums


# The sizes of a model. An *input* is the constant 1, the encoded context, and the pair features.
ctypedef struct Shape:
    Py_ssize_t context     # with the constant
    Py_ssize_t item        # an item's features with a constant, or 0 without items
    Py_ssize_t pair
    Py_ssize_t input
    Py_ssize_t own         # each arm's own weights, for the first entries of an input
    Py_ssize_t link        # the last entries of an input, from which the shared features are made
    Py_ssize_t products    # the shared weights for products of the context and an item...
    Py_ssize_t shared      # ...and those with the ones for the pair features
    Py_ssize_t own_stride, link_stride, shared_stride
    Py_ssize_t held        # the numbers of a Held with its vectors, or 0 if no row is ever held


# One Gaussian: its sites' sums, and the posterior that follows from them.
ctypedef struct Gaussian:
    double* moments
    double* gram  # only the lower triangle is kept up
    double* mean
    double* covariance


# The latest rewards that speak for a change. changes.pyx explains them, as it does the next two.
ctypedef struct Stray:
    double count, expected, observed, squares


ctypedef struct Watch:
    Stray fallen, risen


# What is watched of all the traffic, and the last change that was found.
ctypedef struct Changes:
    Watch watch
    Stray ranking
    double usual_score
    double number   # of the changes so far; the next four mean nothing while this is 0
    double arm      # its place, or NO_ARM if it has gone or all the arms have changed
    double at       # the number of observations by then
    double before, after  # the mean reward that was expected, and the one that showed the change
    double faller, falls  # the last arm that gave the others a new chance, and how often in a row


# One arm's part of the model. Its posterior is that of its own weights if the shared ones were 0.
ctypedef struct Block:
    Gaussian own
    double* cross  # the sites' sums of each own entry of an input times each linking entry
    double* gains  # how much of each linking entry each own weight absorbs
    Watch* watch


# The first numbers of what all arms have in common.
ctypedef struct Tallies:
    double observations
    double since_refit  # how many have come since the prior was last fitted
    double squares      # of the rewards
    double residual     # the part of those that the model does not explain


# How far the shared posterior lags behind the rows. held.pyx explains it. Four vectors follow.
ctypedef struct Held:
    double rows       # how many have come since the model was solved
    double pulling    # how many of those the mean has yet to follow...
    double travel     # ...and about the most by which they will move a score
    double step_size  # the square of the mean's latest move, measured by the held precision
    double narrowing  # by what share the rows that were held would have raised the precision
    # Fading sums over the rows whose variance was worked out exactly: of 1, that variance, the
    # rough one, and the estimate's error.
    double checks, exact, rough, error
    double padding[3]


cdef class Model:
    cdef readonly Shape shape
    cdef readonly bint logistic
    cdef readonly double fixed_variance  # that of the prior, or 0 if it is learned
    cdef public bint detects_changes
    # With revenue, this model is that of the chance of a sale, and `amounts` is a linear one of
    # its size. That has the same arms and shape. It is None for the other families.
    cdef readonly Model amounts
    cdef readonly Arm size
    cdef Arm capacity

    cdef double* common  # one allocation, which the next nine point into
    cdef Tallies* tallies
    cdef double* own_prior_mean
    cdef double* own_prior_variance
    cdef double* shared_prior_variance
    cdef Gaussian shared
    cdef Changes* changes
    cdef Held* held
    # The weights and the sums are for (entry - centre) * factor of each entry of an input.
    cdef double* centres
    cdef double* factors
    cdef bint is_scaled  # whether those change any entry
    cdef bint scales_context
    cdef Py_ssize_t first_unscaled  # scaling.pyx fits them for the entries from this one on
    cdef readonly Py_ssize_t common_size, block_size

    # By arm. The block of an untried arm is all 0, and is never read.
    cdef double* counts
    cdef double* blocks
    cdef double* tiles    # the items' features
    cdef double* weights  # the own weights' posterior mean
    cdef double* widths   # the root of the trace of their covariance, which bounds a deviation
    cdef double* levels   # with items: the variance of the score at the mean context
    cdef double* spreads  # what the shared weights would add to that if the arm were untried
    cdef double* values   # what its mean reward is multiplied by, if the model `has_values`
    cdef double* log_values
    cdef readonly bint has_values
    cdef unsigned char* changed  # whether its block's posterior must be solved again
    # Whether `weights` and `levels` allow for the shared weights as they are now.
    cdef bint summarised

    # Solving again is done in steps, so that it can be interrupted. No other use is allowed
    # until `unsolved_from` is NO_ARM.
    cdef Arm unsolved_from
    cdef bint refits_when_solved
    cdef double* scratch
    cdef double* input_room
    # The sites that the shared sums lack, each as an arm, a precision, a moment and linking
    # entries. No copy has them, so whoever copies or reorders the model first calls `catch_up`.
    cdef double* waiting_sites
    cdef Py_ssize_t waiting

    cdef int reserve(self, Arm size) except -1
    cdef void append(self, const double* item, double value) noexcept nogil
    cdef void put_value(self, Arm arm, double value) noexcept nogil
    cdef void remove(self, Arm arm) noexcept nogil
    cdef void take_arm(self, Arm arm, Model other, Arm source) noexcept nogil
    cdef void note_posterior(self, Arm arm) noexcept nogil
    cdef void expand(self, double* features, const double* link, Arm arm) noexcept nogil
    cdef double noise(self) noexcept nogil
    cdef Model clone(self)
    cdef Model blank_with(self, Py_ssize_t context, Py_ssize_t item)


cdef inline Block block_of(Model model, Arm arm) noexcept nogil:
    cdef Py_ssize_t stride = model.shape.own_stride
    cdef Block block
    block.own.mean = model.blocks + arm * model.block_size
    block.gains = block.own.mean + stride
    block.own.covariance = block.gains + model.shape.own * model.shape.link_stride
    block.own.moments = block.own.covariance + stride * stride
    block.own.gram = block.own.moments + stride
    block.cross = block.own.gram + stride * stride
    block.watch = <Watch*>(block.cross + model.shape.own * model.shape.link_stride)
    return block


cdef inline bint is_large(Model model) noexcept nogil:
    return model.shape.shared >= MANY_SHARED


cdef inline double* held_vector(Model model, Py_ssize_t number) noexcept nogil:
    return <double*>(model.held + 1) + number * model.shape.shared_stride


cdef inline double* lower(double* gram, Py_ssize_t stride, Py_ssize_t i,
                          Py_ssize_t j) noexcept nogil:
    """Find an entry of a symmetric matrix in its lower triangle."""
    return gram + max(i, j) * stride + min(i, j)


cdef inline Py_ssize_t weights_stride(Model model) noexcept nogil:
    return 1 if model.shape.own == 1 else model.shape.own_stride


cdef inline void read_item(Model model, Arm arm, double* item, Py_ssize_t step) noexcept nogil:
    cdef const double* entries = in_tiles(model.tiles, model.shape.item, arm)
    cdef Py_ssize_t j
    for j in range(model.shape.item):
        item[j * step] = entries[j * TILE]


cdef inline const double* scaled(Model model, const double* input, Py_ssize_t size,
                                 double* room) noexcept nogil:
    """Give an input's first entries as the weights take them. It may write them and four zeros."""
    cdef Py_ssize_t j
    if not model.is_scaled:
        return input
    room[0] = input[0]
    for j in range(1, size):
        room[j] = (input[j] - input[0] * model.centres[j]) * model.factors[j]
    for j in range(size, size + 4):
        room[j] = 0
    return room


cdef inline int require_arm(Model model, Arm arm) except -1:
    if not 0 <= arm < model.size:
        raise ValueError(f"the model has no arm at the place {arm}")
    return 0
