from satcore._core.contextual.vectors cimport TILE, in_tiles
from satcore._core.structures cimport Arm


cdef enum:
    # The most numbers in an input, and the most weights in one Gaussian. Inverting one cannot be
    # interrupted, and takes about a second at this size.
    MOST_WEIGHTS = 2048
    INPUT_ROOM = MOST_WEIGHTS + 8  # with the zeros that follow an input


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


# One Gaussian: its sites' sums, and the posterior that follows from them.
ctypedef struct Gaussian:
    double* moments
    double* gram  # only the lower triangle is kept up
    double* mean
    double* covariance


# One arm's part of the model. Its posterior is that of its own weights if the shared ones were 0.
ctypedef struct Block:
    Gaussian own
    double* cross  # the sites' sums of each own entry of an input times each linking entry
    double* gains  # how much of each linking entry each own weight absorbs


# The first numbers of what all arms have in common.
ctypedef struct Tallies:
    double observations
    double since_refit  # how many have come since the prior was last fitted
    double squares      # of the rewards
    double residual     # the part of those that the model does not explain


cdef class Model:
    cdef readonly Shape shape
    cdef readonly bint logistic
    cdef readonly double fixed_variance  # that of the prior, or 0 if it is learned
    cdef readonly Arm size
    cdef Arm capacity

    cdef double* common  # one allocation, which the next seven point into
    cdef Tallies* tallies
    cdef double* own_prior_mean
    cdef double* own_prior_variance
    cdef double* shared_prior_variance
    cdef Gaussian shared
    # The weights and the sums are for (entry - centre) * factor of each entry of an input.
    cdef double* centres
    cdef double* factors
    cdef bint is_scaled  # whether those change any entry
    cdef Py_ssize_t first_unscaled  # scaling.pyx fits them for the entries from this one on
    cdef readonly Py_ssize_t common_size, block_size

    # By arm. The block of an untried arm is all 0, and is never read.
    cdef double* counts
    cdef double* blocks
    cdef double* tiles    # the items' features
    cdef double* weights  # the own weights' posterior mean
    cdef double* widths   # the root of the trace of their covariance, which bounds a deviation
    cdef double* levels   # with items: the variance of the score at the mean context
    cdef unsigned char* changed  # whether its block's posterior must be solved again
    # Whether `weights` and `levels` allow for the shared weights as they are now.
    cdef bint summarised

    # Solving again is done in steps, so that it can be interrupted. No other use is allowed
    # until `unsolved_from` is NO_ARM.
    cdef Arm unsolved_from
    cdef double* scratch
    cdef double* input_room

    cdef int reserve(self, Arm size) except -1
    cdef void append(self, const double* item) noexcept nogil
    cdef void remove(self, Arm arm) noexcept nogil
    cdef void take_arm(self, Arm arm, Model other, Arm source) noexcept nogil
    cdef void note_posterior(self, Arm arm) noexcept nogil
    cdef void expand(self, double* features, const double* link, Arm arm) noexcept nogil
    cdef double noise(self) noexcept nogil
    cdef Model clone(self)


cdef inline Block block_of(Model model, Arm arm) noexcept nogil:
    cdef Py_ssize_t stride = model.shape.own_stride
    cdef Block block
    block.own.mean = model.blocks + arm * model.block_size
    block.gains = block.own.mean + stride
    block.own.covariance = block.gains + model.shape.own * model.shape.link_stride
    block.own.moments = block.own.covariance + stride * stride
    block.own.gram = block.own.moments + stride
    block.cross = block.own.gram + stride * stride
    return block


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
