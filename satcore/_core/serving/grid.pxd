from libc.stdint cimport int64_t, uint32_t

from satcore._core.models.family cimport Belief, Family, Point, Posterior
from satcore._core.selection.kernel cimport Kernel
from satcore._core.stream cimport bitgen_t
from satcore._core.structures cimport Arm


cdef enum:
    FEWEST_CELLS = 64
    MOST_CELLS = 1024
    SPARE_CELLS = 64  # that a grid may have besides, ahead of leaders that are falling
    MOST_LEVELS = 9  # of the tree, above its rows


# Where the largest draw falls, for one set of eligible arms.
ctypedef struct CellChances:
    int size         # the cells below these are all but never reached
    double copies    # the eligible arms without a slot
    double* passed   # by cell: the chance of it or a higher one
    double* rates    # by cell: its chance over its hazard


cdef class ThompsonGrid:
    cdef Family family
    cdef int cells, most_cells  # there are fewer if the draws end sooner
    cdef int spare_cells  # the most that it may add to those
    cdef bint outgrown  # changes have left too many draws in a cell
    cdef Point* edges  # each cell's lower edge, descending; the first cell has no upper one
    cdef bint too_shallow  # a request has excluded more leaders than the cells allow for
    cdef double least_tail  # an arm that passes the last edge less often than this has no row

    # A row holds an arm's hazard in each cell. A node of the tree holds the sums of its children.
    cdef Arm rows, row_capacity
    cdef Arm* row_of  # by slot, or NO_ARM
    cdef Arm* slot_of  # by row
    cdef char* excluded  # by row
    cdef uint32_t* hazards
    cdef int levels
    cdef int64_t* nodes[MOST_LEVELS]  # by level, of which the last has only the root

    # By cell.
    cdef double* prior_hazards  # of one arm without a slot
    cdef double* prior_draws  # the chance that its draw falls there
    cdef double* draws  # the expected number of the rows' draws that fall there
    cdef double* most_draws  # with more, the cell is too coarse
    cdef double* logs  # scratch
    cdef double least_draws  # with fewer in all cells together, the grid is too shallow

    cdef CellChances whole, restricted

    cdef int build(self, Kernel kernel, Arm capacity, Arm copies) except -1 nogil
    # These two say whether the grid still serves. If not, it must be built anew.
    cdef bint set_belief(self, Arm slot, Belief belief) noexcept nogil
    cdef bint refresh(self, Arm copies) noexcept nogil

    cdef void set_excluded(self, Arm slot, bint excluded) noexcept nogil
    cdef bint weigh(self, CellChances* chances, Arm copies) noexcept nogil
    # In these two, NO_ARM stands for an arm without a slot.
    cdef Arm draw(self, const CellChances* chances, bitgen_t* rng) noexcept nogil
    cdef double chance(self, const CellChances* chances, Arm slot) noexcept nogil

    cdef Arm find_contenders(self, Posterior* posteriors, Arm* slots, Arm size, double* logs,
                             double* bottom) noexcept nogil
    cdef void place_edges(self, const Posterior* posteriors, Arm size, double* logs,
                          double bottom) noexcept nogil
    cdef int allocate(self, Arm contenders, Arm capacity) except -1 nogil
    cdef void write_row(self, Arm row, Posterior posterior) noexcept nogil
    cdef void add_to_tree(self, Arm row, int sign) noexcept nogil
    cdef void add_draws(self, Arm row, int sign) noexcept nogil
