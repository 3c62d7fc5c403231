from libc.stdint cimport int64_t

from satcore._core.choice cimport EFFORT_BUDGET, Query
from satcore._core.run cimport Run, play
from satcore._core.stream cimport Stream
from satcore._core.structures cimport Arm, RankSet, Tournament, likely, unlikely


cdef enum:
    MOST_ARMS = 1 << 30
    MOST_STRUCTURES = 4  # of each kind, in one rule


ctypedef struct Tally:
    double count  # an arm is untried while this is below 1
    double sum


cdef class Kernel:
    # The statistics. With extras(), they are all that is saved.
    cdef Tally* tallies
    cdef Arm size
    cdef double total        # of the counts: the papers' t is 1 + total
    cdef bint unit_rewards   # no reward so far has left [0, 1]

    cdef readonly bint bernoulli  # the rule accepts only rewards in [0, 1]
    cdef bint watches_rewards
    cdef bint places_untried  # place() is called for untried arms too
    cdef bint live  # it serves a Recommender: it is made from totals, and then never updated
    cdef Stream stream
    cdef Query query

    # Structures derived from the statistics, all in one block of memory.
    cdef char* block
    cdef Arm capacity
    cdef RankSet untried
    cdef Tournament* tournaments[MOST_STRUCTURES]
    cdef RankSet* sets[MOST_STRUCTURES]
    cdef double** columns[MOST_STRUCTURES]
    cdef double** heaps[MOST_STRUCTURES]
    cdef int tournament_count, set_count, column_count, heap_count
    cdef bint stale    # the structures hold nothing useful, and wait for prepare()
    cdef bint unready  # prepare() must run before choose(); stale implies it

    # A rule declares its structures in __cinit__...
    cdef void keep_tournament(self, Tournament* tree) noexcept
    cdef void keep_set(self, RankSet* set) noexcept
    cdef void keep_column(self, double** column) noexcept
    cdef void keep_heap(self, double** heap) noexcept

    # ...and overrides these two.
    # Enter a tried, eligible arm in the structures where it belongs, and take it out of the rest.
    cdef void place(self, Arm arm) noexcept nogil
    # Pick an arm for self.query. Requires that the kernel is ready and some arm is eligible.
    # If it is live or handing out chances, it returns NO_ARM to leave the pick to its contest.
    cdef Arm choose(self) noexcept nogil

    # A rule with heaps takes an excluded arm out of them here. place() will bring it back.
    cdef void withdraw(self, Arm arm) noexcept nogil

    # A rule that remembers more than tallies extends these.
    cdef void before_reward(self, Arm arm) noexcept nogil  # called only if watches_rewards
    cdef void record_totals(self, Arm arm, double count, double sum) noexcept nogil
    cdef void remove(self, Arm arm) noexcept nogil
    cdef void rebuild(self) noexcept nogil
    cdef void go_live(self) noexcept nogil
    # The only method that may run Python code, and so the only one that may fail or be re-entered.
    cdef int prepare(self) except -1 nogil

    # play_until. A rule whose step is so short that calls show overrides it to name its methods.
    cdef int simulate(self, Run run, int64_t stop) except -1 nogil

    cdef int start(self, Py_ssize_t size, Stream stream) except -1
    cdef int reserve(self, Py_ssize_t size) except -1
    cdef void reindex(self, Arm arm) noexcept nogil
    cdef void append(self) noexcept nogil
    cdef void hide(self, Arm arm, bint hidden) noexcept nogil
    cdef void expect_updates(self, Py_ssize_t updates) noexcept nogil
    cdef bytearray copy_tallies(self)
    cdef int restore(self, object statistics) except -1


cdef inline double mean_of(Kernel kernel, Arm arm) noexcept nogil:
    # Not a running mean, so that equal totals tie exactly.
    return kernel.tallies[arm].sum / kernel.tallies[arm].count


# A rule's methods as plain functions. Where they are constants, the compiler can inline them.
ctypedef Arm (*Choose)(Kernel kernel) noexcept nogil
ctypedef void (*Place)(Kernel kernel, Arm arm) noexcept nogil


cdef inline Arm any_choose(Kernel kernel) noexcept nogil:
    return kernel.choose()


cdef inline void any_place(Kernel kernel, Arm arm) noexcept nogil:
    kernel.place(arm)


cdef inline void accumulate(Kernel kernel, Arm arm, double count, double sum,
                            Place place) noexcept nogil:
    cdef Tally* tally = &kernel.tallies[arm]
    cdef double count_before = tally.count
    tally.count += count
    tally.sum += sum
    kernel.total += count
    if unlikely(sum < 0) or unlikely(sum > count):
        kernel.unit_rewards = False
    if likely(count_before >= 1) and likely(not kernel.stale):
        place(kernel, arm)
    else:
        kernel.reindex(arm)


cdef inline void record(Kernel kernel, Arm arm, double reward, Place place) noexcept nogil:
    if unlikely(kernel.watches_rewards):
        kernel.before_reward(arm)
    accumulate(kernel, arm, 1, reward, place)


cdef inline int play_until(Kernel kernel, Run run, int64_t stop, Choose choose,
                           Place place) except -1 nogil:
    cdef double reward
    cdef Arm arm
    while run.step < stop and kernel.query.effort < EFFORT_BUDGET:
        if unlikely(kernel.unready):
            kernel.prepare()
        arm = choose(kernel)
        if likely(play(run, &arm, &reward)):
            record(kernel, arm, reward, place)
    return 0
