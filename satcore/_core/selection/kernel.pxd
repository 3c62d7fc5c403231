from libc.stdint cimport int64_t

from satcore._core.models.changes cimport Detector, Watch
from satcore._core.models.family cimport Belief, Tally
from satcore._core.models.metric_sums cimport MetricSums
from satcore._core.models.revenue cimport Amounts
from satcore._core.models.reward_model cimport RewardModel, belief
from satcore._core.selection.choice cimport EFFORT_BUDGET, Query
from satcore._core.simulation.run cimport Run, play
from satcore._core.stream cimport Stream
from satcore._core.structures cimport NO_ARM, Arm, Lead, likely, unlikely


cdef enum:
    MOST_ARMS = 1 << 30


# What may become of an arm in some steps that all go to it.
ctypedef struct Reach:
    double steps
    double lowest, highest  # of its mean on the way


cdef class Kernel:
    # The statistics. With extras(), they are all that is saved.
    cdef Tally* tallies
    cdef Arm size
    cdef double total        # of the counts: the papers' t is 1 + total
    cdef bint unit_rewards   # no reward so far has left [0, 1]

    # Only if the model has amounts. Its pool is estimated anew only now and then, as that changes
    # every arm's index.
    cdef Amounts* amounts
    cdef double unpooled_sales  # since the last estimate

    # Only a rule that detects changes has these. Its `tallies` then lack what it has forgotten.
    cdef bint detects_changes
    cdef Detector detector
    cdef Watch* watches
    cdef Tally* whole

    # Only a rule with limits or costs has these. One that `takes_ungraded` weighs them itself.
    cdef MetricSums metrics
    cdef dict metric_places  # by name, of those that the caller may record
    cdef bint takes_ungraded
    cdef Arm* within_limits  # scratch, if the rule leaves its limits to `narrow`

    cdef RewardModel model
    cdef Arm control              # the arm that the threshold follows, or NO_ARM
    cdef bint has_absent_rivals   # served: untried arms that it does not hold are eligible too
    cdef bint watches_rewards     # the rule wants before_reward() to be called
    cdef bint follows_rewards     # the rule wants after_rewards() to be called
    cdef Stream stream
    cdef Query query

    # All that is derived from the statistics lies in one block, with room for `capacity` arms.
    cdef char* block
    cdef Arm capacity
    cdef bint needs_rebuild  # the block holds nothing useful until prepare() has run
    cdef bint needs_prepare  # prepare() must run before choose(); needs_rebuild implies it

    # A rule overrides these two.
    # Bring a tried, eligible arm's index up to date with its tally.
    cdef void update_index(self, Arm arm) noexcept nogil
    # Pick an arm for self.query. The kernel must be prepared, and some arm must be eligible.
    # NO_ARM means that the pick is a Thompson draw, whose chances the caller must compute.
    cdef Arm choose(self) noexcept nogil

    # A rule that keeps structures of its own extends these. IndexedKernel does so for trees.
    cdef size_t structure_bytes(self, Arm capacity) noexcept nogil
    cdef void attach_structures(self, char* memory) noexcept nogil
    cdef void rebuild(self) noexcept nogil
    # Enter an arm in the structures where it belongs, whether it is tried or not.
    cdef void update_membership(self, Arm arm) noexcept nogil
    # Take an excluded arm out of the structures. update_membership() will bring it back.
    cdef void withdraw(self, Arm arm) noexcept nogil

    # A rule that remembers more than tallies extends these.
    cdef void before_reward(self, Arm arm) noexcept nogil
    cdef void after_rewards(self, Arm arm, Tally added) noexcept nogil
    cdef void record_totals(self, Arm arm, double count, double sum) noexcept nogil
    # `squares` is below 0 if it is not known.
    cdef void after_totals(self, Arm arm, Tally added, double squares) noexcept nogil
    cdef void record_ungraded(self, Arm arm) noexcept nogil
    cdef void record_metric(self, Arm arm, Py_ssize_t metric, double value) noexcept nogil
    cdef void set_cost(self, Arm arm, double cost) noexcept nogil
    cdef bytearray copy_metrics(self)
    cdef int restore_metrics(self, object numbers) except -1
    cdef void append(self) noexcept nogil
    cdef void remove(self, Arm arm) noexcept nogil
    # Make the kernel ready to choose. It is the only method that may run Python code, and so the
    # only one that may fail or be re-entered.
    cdef int prepare(self) except -1 nogil

    # A rule that settles overrides this, so that a simulation can leap. It gives the only arm that
    # the rule would pick, if that is for a mean which reaches the threshold, and then the threshold
    # too; or else NO_ARM. If the rule is settled on an arm after m more rewards at or below the
    # threshold, it must be so after up to m that are no lower. It draws no random number.
    cdef Arm settled_on(self, double* threshold) noexcept nogil
    # How many of an arm's rewards, of up to that size, may be recorded as one sum.
    cdef double most_at_once(self, double largest) noexcept nogil

    # A rule that never settles overrides this, so that a simulation can leap all the same. It tells
    # whether the rule is sure to pick a tried arm, now and after each of those steps, unless it
    # explores. It may say no when in doubt. It changes nothing, and draws no random number.
    cdef bint keeps_lead(self, Arm arm, Reach reach) noexcept nogil
    # The chance that the rule picks a uniform arm instead. It never rises with more rewards.
    cdef double exploring_chance(self) noexcept nogil

    # A served kernel is given all its tallies at once. It overrides this to derive from them what
    # the bare rule keeps up as it goes. The catalogue also has the arms that it does not hold.
    cdef void adopt_tallies(self, Arm catalogue_size) noexcept nogil
    # Whether a served rule that weighs untried arms would play one before its own eligible arms.
    cdef bint prefers_untried(self) noexcept nogil

    # Run the simulation loop up to step `stop`. A rule whose step is very short overrides this, and
    # passes its own methods to play_until, so that the compiler can inline them.
    cdef int simulate(self, Run run, int64_t stop) except -1 nogil

    cdef int start(self, Py_ssize_t size, Stream stream) except -1
    cdef int reserve(self, Py_ssize_t size) except -1
    cdef void set_excluded(self, Arm arm, bint excluded) noexcept nogil
    cdef void record_leap(self, Arm arm, Tally added, Amounts amounts) noexcept nogil
    cdef void expect_updates(self, Py_ssize_t updates) noexcept nogil
    # Add sales whose rewards have just been added to the arm's tally.
    cdef void add_amounts(self, Arm arm, double sales, double squares) noexcept nogil
    cdef void narrow(self) noexcept nogil
    cdef bytearray copy_tallies(self)
    cdef bytearray copy_amounts(self)
    cdef bytearray copy_watching(self)
    cdef int restore(self, object statistics) except -1


cdef inline void request_rebuild(Kernel kernel) noexcept nogil:
    kernel.needs_rebuild = kernel.needs_prepare = True


cdef inline double mean_of(Kernel kernel, Arm arm) noexcept nogil:
    # Not a running mean, so that equal totals tie exactly.
    return kernel.tallies[arm].sum / kernel.tallies[arm].count


cdef inline double sales_of(Kernel kernel, Arm arm) noexcept nogil:
    return kernel.amounts[arm].sales if kernel.model.has_amounts else 0


cdef inline Belief belief_of(Kernel kernel, Arm arm) noexcept nogil:
    return belief(&kernel.model, kernel.tallies[arm], sales_of(kernel, arm))


cdef inline Arm sole_satisfier(Kernel kernel, Lead lead, double level,
                               double* threshold) noexcept nogil:
    """Answer settled_on() for a rule that plays this lead if its mean reaches the level."""
    threshold[0] = level
    return lead.arm if lead.ties == 1 and mean_of(kernel, lead.arm) >= level else NO_ARM


# A rule's methods as plain functions. Where they are constants, the compiler can inline them.
ctypedef Arm (*Choose)(Kernel kernel) noexcept nogil
ctypedef void (*UpdateIndex)(Kernel kernel, Arm arm) noexcept nogil


cdef inline Arm any_choose(Kernel kernel) noexcept nogil:
    return kernel.choose()


cdef inline Arm choose_within_limits(Kernel kernel) noexcept nogil:
    if likely(kernel.within_limits == NULL):
        return kernel.choose()
    cdef const Arm* among = kernel.query.among
    cdef Arm arm, among_size = kernel.query.among_size
    kernel.narrow()
    arm = kernel.choose()
    kernel.query.among, kernel.query.among_size = among, among_size
    return arm


cdef inline void any_update_index(Kernel kernel, Arm arm) noexcept nogil:
    kernel.update_index(arm)


cdef inline void accumulate(Kernel kernel, Arm arm, double count, double sum,
                            UpdateIndex update_index) noexcept nogil:
    cdef Tally* tally = &kernel.tallies[arm]
    cdef double count_before = tally.count
    tally.count += count
    tally.sum += sum
    kernel.total += count
    if unlikely(sum < 0) or unlikely(sum > count):
        kernel.unit_rewards = False
    if likely(count_before >= 1) and likely(not kernel.needs_rebuild):
        update_index(kernel, arm)
    else:
        kernel.update_membership(arm)


cdef inline void record(Kernel kernel, Arm arm, double reward,
                        UpdateIndex update_index) noexcept nogil:
    if unlikely(kernel.watches_rewards):
        kernel.before_reward(arm)
    accumulate(kernel, arm, 1, reward, update_index)
    if unlikely(kernel.model.has_amounts) and reward > 0:
        kernel.add_amounts(arm, 1, reward * reward)
    if unlikely(kernel.follows_rewards):
        kernel.after_rewards(arm, Tally(1, reward))


cdef inline int play_until(Kernel kernel, Run run, int64_t stop, Choose choose,
                           UpdateIndex update_index) except -1 nogil:
    cdef double reward
    cdef Arm arm
    while run.step < stop and kernel.query.effort < EFFORT_BUDGET:
        if unlikely(kernel.needs_prepare):
            kernel.prepare()
        arm = choose(kernel)
        if likely(play(run, &arm, &reward)):
            record(kernel, arm, reward, update_index)
    return 0
