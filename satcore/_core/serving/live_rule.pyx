"""The live rule: how a policy's rule is served while decisions wait for their rewards.

Statistics stand still during a window, so a deterministic rule would give all of it to one lucky
arm. Each arm's open decisions are therefore capped, and a decision is the first that applies of:

1. with the chance `explore`, a uniform eligible arm;
2. with the chance `trial`, a uniform untried one, if there is any;
3. for a rule that tries every arm first, or for one that weighs untried arms and prefers them, a
   uniform untried arm that is under its cap;
4. the rule's pick among the arms that are under their caps;
5. a Thompson draw among all the eligible arms or, for a rule without one, a uniform arm.

With a relative threshold, a capped arm is still a rival to the others. So there the rule picks
among all the eligible arms in step 4, and its pick stands only if that arm is under its cap.

This module has the caps. Each rule declares its served form, and request.pyx takes the steps.
"""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, log, sqrt
from libc.string cimport memcpy

from satcore._core.models.divergence cimport sat_bernoulli_kl
from satcore._core.models.reward_model cimport family_of, model_of, reaches
from satcore._core.values cimport arm_key

cdef double RISK = 0.05  # of the lower bounds that lift a cap, as in status()


@cython.final
cdef class LiveRule:
    """A rule at one threshold, with a Recommender's options for it. `form` is a ServedForm."""

    def __cinit__(self, options, form, bint expects_unit_rewards, double explore, double trial,
                  Stream stream not None):
        self.options = dict(options)
        self.new_kernel, self.tries_untried_first, self.weighs_untried = form[:3]
        self.updates_in_place, self.learns_prior = form[3:]
        self.explore, self.trial, self.stream = explore, trial, stream
        self.is_relative = not isinstance(options.get("threshold", NAN), float)
        self.threshold = NAN if self.is_relative else options.get("threshold", NAN)
        control = getattr(options.get("threshold"), "control", None)
        self.control = None if control is None else arm_key(control)
        self.model, self.expects_unit_rewards = model_of(options), expects_unit_rewards
        if options.get("family") is not None:
            self.family = family_of(&self.model, False)
        self.forgets = options.get("detect_changes", False)

    cdef Kernel make_kernel(self, const Tally* tallies, const Amounts* amounts, Arm size):
        """Make the kernel of step 4, over the arms that have these tallies. It is not prepared."""
        cdef Kernel kernel = <Kernel?>self.new_kernel()
        cdef Arm arm
        kernel.model = self.model
        kernel.start(size, self.stream)
        memcpy(kernel.tallies, tallies, size * sizeof(Tally))
        if self.model.has_amounts:
            memcpy(kernel.amounts, amounts, size * sizeof(Amounts))
        for arm in range(size):
            kernel.total += tallies[arm].count
        return kernel

    cdef double cap(self, Tally tally, bint unit_rewards, Arm catalogue_size) noexcept nogil:
        """The most open decisions of an arm: as many as its closed ones, or 1.

        There is no cap once its worse bound, as in intervals.pyx, reaches the threshold. That never
        happens for a relative threshold or for revenue, which have no such bound.
        """
        cdef double count = tally.count
        cdef bint has_bound = self.model.is_rate or self.model.is_normal
        cdef bint satisfies = reaches(&self.model, tally.sum, self.threshold * count)
        if count < 1 or not (has_bound and satisfies):
            return max(count, 1.0)
        cdef double mean = tally.sum / count, log_inverse_delta = log(catalogue_size / RISK)
        cdef double worst = 0 if self.model.sign > 0 else 1
        cdef bint proven
        if unit_rewards and self.expects_unit_rewards:
            proven = reaches(&self.model, worst, self.threshold) or (
                count * sat_bernoulli_kl(mean, self.threshold)
                >= log_inverse_delta + log(2 * sqrt(count))
            )
        else:
            proven = count * fabs(mean - self.threshold) >= self.model.scale * sqrt(
                (count + 1) * (2 * log_inverse_delta + log(count + 1))
            )
        return INFINITY if proven else count
