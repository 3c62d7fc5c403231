"""The live rule: how a policy's rule is served while decisions wait for their rewards.

Statistics stand still during a window, so a deterministic rule would give all of it to one lucky
arm. Each arm's open decisions are therefore capped, and a decision is the first that applies of:

1. with the chance `explore`, a uniform eligible arm;
2. with the chance `trial`, a uniform untried one, if there is any;
3. for a rule that tries every arm first, or for SatGittins if their index is the largest, a
   uniform untried arm that is under its cap;
4. the rule's pick among the arms that are under their caps;
5. a Thompson draw among all the eligible arms or, for a rule without one, a uniform arm.

With a relative threshold, a capped arm is still a rival to the others. So there the rule picks
among all the eligible arms in step 4, and its pick stands only if that arm is under its cap.

This module has the caps and the served variants of the rules. request.pyx takes the steps.
"""

from satcore._core.rules.relative import RelativeKernel

cimport cython
from libc.math cimport INFINITY, NAN, log, sqrt
from libc.string cimport memcpy

from satcore._core.models.divergence cimport sat_bernoulli_kl
from satcore._core.models.revenue cimport pool_of
from satcore._core.models.reward_model cimport family_of, model_of, signed_evidence
from satcore._core.rules.gittins cimport ServedGittinsKernel
from satcore._core.rules.margins cimport CandidateSatKernel
from satcore._core.selection.choice cimport list_eligible, pick_any, pick_largest_score, pick_top
from satcore._core.selection.kernel cimport mean_of
from satcore._core.structures cimport (
    NO_ARM,
    Tournament,
    sat_tournament_attach,
    sat_tournament_bytes,
    sat_tournament_clear,
    sat_tournament_enter,
    sat_tournament_withdraw,
)
from satcore._core.values cimport arm_key

cdef double RISK = 0.05  # of the lower bounds that lift a cap, as in status()


cdef enum:
    MOST_SCANNED = 32  # arms, for which a scan is as fast as a tree, in a third of the memory


@cython.final
cdef class LiveRule:
    """A rule at one threshold, with a Recommender's options for it."""

    def __cinit__(self, rule, bint expects_unit_rewards, double explore, double trial,
                  Stream stream not None):
        options = dict(rule.options)
        self.name, self.kernel_type, self.options = rule.name, rule.kernel_type, options
        self.explore, self.trial, self.stream = explore, trial, stream
        self.is_relative = not isinstance(options.get("threshold", NAN), float)
        self.threshold = NAN if self.is_relative else options.get("threshold", NAN)
        control = getattr(options.get("threshold"), "control", None)
        self.control = None if control is None else arm_key(control)
        self.model, self.expects_unit_rewards = model_of(options), expects_unit_rewards
        if rule.family is not None:
            self.family = family_of(&self.model, False)
        self.weighs_untried = self.name == "SatGittins" and not self.is_relative
        self.tries_untried_first = self.family is None or self.weighs_untried
        self.forgets = rule.detects_changes
        self.updates_in_place = not (
            self.name == "UncertainUCB"
            or self.weighs_untried  # each observation changes the prior
            or self.model.has_amounts  # each sale changes the pool, and so every arm's posterior
            or options.get("epsilon", 0) is None
            or any([callable(option) for option in options.values()])
        )

    cdef Kernel make_kernel(self, const Tally* tallies, const Amounts* amounts, Arm size,
                            Arm catalogue_size):
        """Make the kernel of step 4, over the arms that have these tallies. It is not prepared."""
        cdef Kernel kernel
        cdef double total = 0
        cdef Arm arm
        for arm in range(size):
            total += tallies[arm].count
        if self.name == "Thompson":
            kernel = ServedThompsonKernel()
        elif self.is_relative:
            kernel = RelativeKernel(self.options["threshold"], False)
        elif self.weighs_untried:
            kernel = ServedGittinsKernel(self.threshold)
        elif self.name == "SatThompson":
            kernel = ServedSatThompsonKernel(self.threshold)
        elif self.name == "CandidateSat":
            kernel = ServedCandidateSatKernel(**self.options)
        elif self.options.get("epsilon", 0) is None:  # its schedule counts the untried arms too
            kernel = self.kernel_type(min(1.0, catalogue_size / (10 * (1 + total))))
        else:
            kernel = self.kernel_type(**self.options)
        kernel.model = self.model
        kernel.start(size, self.stream)
        memcpy(kernel.tallies, tallies, size * sizeof(Tally))
        if self.model.has_amounts:
            memcpy(kernel.amounts, amounts, size * sizeof(Amounts))
            kernel.model.pool = pool_of(tallies, amounts, size)
        kernel.total = total
        if self.name == "UncertainUCB":
            kernel.infer_uncertain_rounds()
        if self.weighs_untried:
            (<ServedGittinsKernel>kernel).fit()
        return kernel

    cdef double cap(self, Tally tally, bint unit_rewards, Arm catalogue_size) noexcept nogil:
        """The most open decisions of an arm: as many as its closed ones, or 1.

        There is no cap once its lower bound, as in intervals.pyx, reaches the threshold. That never
        happens for a relative threshold or for revenue, which have no such bound.
        """
        cdef double count = tally.count
        cdef bint has_bound = self.model.is_rate or self.model.is_normal
        if count < 1 or not has_bound or not tally.sum >= self.threshold * count:
            return max(count, 1.0)
        cdef double mean = tally.sum / count, log_inverse_delta = log(catalogue_size / RISK)
        cdef bint proven
        if unit_rewards and self.expects_unit_rewards:
            proven = self.threshold <= 0 or (
                count * sat_bernoulli_kl(mean, self.threshold)
                >= log_inverse_delta + log(2 * sqrt(count))
            )
        else:
            proven = count * (mean - self.threshold) >= self.model.scale * sqrt(
                (count + 1) * (2 * log_inverse_delta + log(count + 1))
            )
        return INFINITY if proven else count


@cython.final
cdef class ServedThompsonKernel(Kernel):
    """Leaves every pick to the Thompson draw."""

    cdef Arm choose(self) noexcept nogil:
        return NO_ARM


@cython.final
cdef class ServedSatThompsonKernel(Kernel):
    """Plays the strongest evidence among the arms whose mean reaches the threshold, if any does.

    It neither tries the untried arms in turn nor waits on an arm below the threshold, as the plain
    rule does, since each such step would take a whole window.
    """

    cdef double threshold
    cdef double* evidence  # negative for an arm that does not satisfy
    cdef Tournament tree
    cdef bint has_tree

    def __cinit__(self, double threshold):
        self.threshold = threshold

    cdef size_t structure_bytes(self, Arm capacity) noexcept nogil:
        cdef size_t tree_bytes = sat_tournament_bytes(capacity) if capacity > MOST_SCANNED else 0
        return capacity * sizeof(double) + tree_bytes

    cdef void attach_structures(self, char* memory) noexcept nogil:
        self.evidence, self.has_tree = <double*>memory, self.capacity > MOST_SCANNED
        if self.has_tree:
            sat_tournament_attach(&self.tree, <char*>(self.evidence + self.capacity), self.capacity)

    cdef void rebuild(self) noexcept nogil:
        if self.has_tree:
            sat_tournament_clear(&self.tree)
        Kernel.rebuild(self)

    cdef void update_index(self, Arm arm) noexcept nogil:
        if self.tallies[arm].count < 1 or mean_of(self, arm) < self.threshold:
            self.withdraw(arm)
            return
        self.evidence[arm] = signed_evidence(&self.model, self.tallies[arm], self.threshold)
        if self.has_tree:
            sat_tournament_enter(&self.tree, arm, self.evidence[arm], 0)

    cdef void withdraw(self, Arm arm) noexcept nogil:
        self.evidence[arm] = -1
        if self.has_tree:
            sat_tournament_withdraw(&self.tree, arm)

    cdef Arm choose(self) noexcept nogil:
        if self.has_tree:
            return pick_top(&self.tree, &self.query, 0)
        cdef Arm i, arm, satisfying = 0
        for i in range(list_eligible(&self.query)):
            arm = self.query.listed[i]
            self.query.listed[satisfying], self.query.scores[satisfying] = arm, self.evidence[arm]
            satisfying += self.evidence[arm] >= 0
        return pick_largest_score(&self.query, satisfying)


@cython.final
cdef class ServedCandidateSatKernel(CandidateSatKernel):
    """Draws a uniform arm where the plain rule sweeps, since workers share no place in a sweep."""

    cdef Arm sweep_from(self, Arm start) noexcept nogil:
        return pick_any(&self.query)
