from satcore._core.contextual.model cimport Model
from satcore._core.structures cimport Arm


cdef enum:
    KEPT_CDFS = 12


cdef double DROPPED  # the mean of a candidate that is out of the running, and of the padding


# One request's candidates, and the posterior of each one's score. A *place* numbers a candidate.
# Where arms have values or sales have sizes, the score is weighed by those: scores.pyx says how.
cdef class Scores:
    cdef void* model  # borrowed, from `open` until the request ends
    cdef const double* context  # scaled, with its constant, and followed by four zeros
    cdef const Arm* arms  # by place, or NULL if the candidates are all the arms
    cdef const double* pairs  # as they were given
    cdef Arm size, padded, remaining

    cdef const double* given_context
    cdef bint ignores_values  # the caller sets it to read the rewards' own scores
    cdef bint is_weighed
    cdef Scores amounts  # those of the sales' sizes, if the model has any
    cdef Scores aside    # those of one arm that need not be a candidate
    cdef bint has_aside  # whether this request has opened that

    cdef Py_ssize_t capacity, width, item
    cdef double* means
    cdef double* deviations
    cdef double* slopes  # what weighing multiplies each deviation by
    cdef bint has_deviations
    cdef double untried_variance, noise_deviation
    cdef Arm* pair_rows  # by place: its row of `pairs`, which the caller fills in if it lists arms

    # What a rule leaves to chance: `choices` places, and for a Thompson draw each one's chance.
    cdef Arm* places
    cdef double* chances
    cdef Arm choices
    cdef double ruled_out  # the chance of the places dropped since a draw's were listed, or 1

    cdef double* spare  # six arrays of `capacity` numbers, for any step
    cdef double* cdfs   # KEPT_CDFS such arrays, for chances.pyx
    cdef double* tiles
    cdef double* forms
    cdef double* context_room

    cdef int reserve(self, Model model, Arm size) except -1
    cdef int make_room(self, Model model, Arm size) except -1
    cdef void start(self, Model model, const double* context, const Arm* arms, Arm size,
                    const double* pairs) noexcept nogil
    cdef void finish(self) noexcept nogil
    cdef void open(self, Model model, const double* context, const Arm* arms, Arm size,
                   const double* pairs) noexcept nogil
    cdef double deviation(self, Arm place) noexcept nogil
    cdef void fill_deviations(self) noexcept nogil
    cdef void finish_deviations(self) noexcept nogil


cdef int prepare(Model model) except -1
cdef void summarise_arm(Model model, Arm arm) noexcept nogil
cdef double reward_of(Scores scores, double score) noexcept nogil


cdef inline Arm arm_at(Scores scores, Arm place) noexcept nogil:
    return place if scores.arms == NULL else scores.arms[place]


cdef inline void drop(Scores scores, Arm place) noexcept nogil:
    scores.means[place] = DROPPED
    scores.remaining -= 1


cdef inline const double* pair_at(Scores scores, Arm place, Py_ssize_t width) noexcept nogil:
    return scores.pairs + (place if scores.arms == NULL else scores.pair_rows[place]) * width


cdef inline double chance_at(Scores scores, Arm place) noexcept nogil:
    """A candidate's chance among those listed, which must be by ascending place."""
    cdef Arm half, low = 0, size = scores.choices
    while size > 1:
        half = size // 2
        low += half if scores.places[low + half] <= place else 0
        size -= half
    return scores.chances[low] if scores.places[low] == place else 0
