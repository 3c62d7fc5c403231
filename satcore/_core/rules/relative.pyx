"""SatThompson with a threshold that follows the best arm, or a control.

It plays the leader while that reaches the threshold with room to spare, and otherwise makes a
Thompson draw. The room is some posterior standard deviations, taken off the leader and added to
the arms that set the threshold. It grows with the successes seen, so the rule is nearly greedy
while a test is young, and yet no rival stays unexamined for ever. It compares merits, which are
the means, negated where lower is better.
"""

from libc.math cimport INFINITY, NAN, fabs, floor, isnan, log

from satcore._core.models.family cimport Tally
from satcore._core.models.reward_model cimport estimate, successes
from satcore._core.selection.choice cimport find_lead, pick_leader
from satcore._core.selection.kernel cimport sales_of
from satcore._core.structures cimport (
    NO_ARM,
    Lead,
    Line,
    sat_line_at,
    sat_tournament_enter,
    sat_tournament_lead,
    sat_tournament_withdraw,
)

# Tuned on half of the Upworthy tests. The `experiments` benchmark reports the other half.
cdef double LEADER_DEVIATIONS = 0.5  # the leader has the largest mean less these
cdef double FEWEST_SUCCESSES = 21  # up to which no room is asked for...
cdef double GROWTH = 0.375  # ...and the deviations asked for each unit of ln(successes) beyond


cdef class RelativeKernel(ScreeningKernel):
    def __cinit__(self):
        self.keep_tournament(&self.candidates)
        self.keep_tournament(&self.rivals)
        self.keep_column(&self.successes)

    def __init__(self, threshold, bint samples=True):
        self.slack = getattr(threshold, "slack", NAN)
        self.margin = getattr(threshold, "margin", NAN)
        self.samples = samples

    def extras(self):
        extras = ScreeningKernel.extras(self)
        return extras if self.control == NO_ARM else {**extras, "control": self.control}

    def restore_extras(self, extras):
        ScreeningKernel.restore_extras(self, extras)
        self.control = extras.get("control", NO_ARM)

    cdef void rebuild(self) noexcept nogil:
        self.set_aside, self.total_successes, self.deviations_at = NO_ARM, 0, -1
        ScreeningKernel.rebuild(self)

    cdef void update_index(self, Arm arm) noexcept nogil:
        cdef Line line = line_of(self, arm)
        cdef double own = floor(successes(&self.model, self.tallies[arm], sales_of(self, arm)))
        if self.built:
            ScreeningKernel.update_index(self, arm)
        if not isnan(self.successes[arm]):
            self.total_successes -= self.successes[arm]
        self.total_successes += own
        self.successes[arm] = own
        if self.tallies[arm].count >= 1:
            sat_tournament_enter(
                &self.candidates, arm, line.base - LEADER_DEVIATIONS * line.slope, 0
            )
        if arm != self.set_aside and isnan(self.margin):
            sat_tournament_enter(&self.rivals, arm, line.base, line.slope)

    cdef Arm choose(self) noexcept nogil:
        cdef Arm arm = self.settled_arm()
        return ScreeningKernel.choose(self) if arm == NO_ARM and self.samples else arm

    cdef Arm settled_arm(self) noexcept nogil:
        """Pick the leader if it reaches the threshold. If arms tie for the lead, none does."""
        cdef Lead lead = find_lead(&self.candidates, &self.query, 0)
        cdef double bound, level
        if lead.ties != 1:
            return NO_ARM
        if self.deviations_at != self.total_successes:
            self.deviations_at = self.total_successes
            self.deviations = GROWTH * log(max(self.total_successes / FEWEST_SUCCESSES, 1.0))
        if isnan(self.margin):
            bound = self.best_rival(lead.arm, self.deviations)
            level = bound - self.slack * fabs(bound)
        elif has_tried_control(self) and lead.arm != self.control:
            bound = sat_line_at(line_of(self, self.control), self.deviations)
            level = bound + self.margin * fabs(bound)
        else:
            return NO_ARM
        if sat_line_at(line_of(self, lead.arm), -self.deviations) < level:
            return NO_ARM
        return pick_leader(&self.candidates, &self.query, lead)

    cdef double best_rival(self, Arm leader, double deviations) noexcept nogil:
        """The largest upper bound among the other eligible arms."""
        cdef Arm i, previous = self.set_aside
        cdef double bound = -INFINITY
        cdef Line line
        if self.has_absent_rivals:
            bound = sat_line_at(estimate(&self.model, Tally(0, 0), 0), deviations)
        if self.query.among != NULL:
            for i in range(self.query.among_size):
                if self.query.among[i] != leader:
                    bound = max(bound, sat_line_at(line_of(self, self.query.among[i]), deviations))
            return bound
        if leader != previous:
            self.set_aside = leader
            sat_tournament_withdraw(&self.rivals, leader)
            if previous != NO_ARM and not self.query.excluded[previous]:
                line = line_of(self, previous)
                sat_tournament_enter(&self.rivals, previous, line.base, line.slope)
        return max(bound, sat_tournament_lead(&self.rivals, deviations).index)


cdef inline Line line_of(RelativeKernel kernel, Arm arm) noexcept nogil:
    return estimate(&kernel.model, kernel.tallies[arm], sales_of(kernel, arm))


cdef inline bint has_tried_control(RelativeKernel kernel) noexcept nogil:
    return 0 <= kernel.control < kernel.size and kernel.tallies[kernel.control].count >= 1
