"""Takes many steps of a rule that never settles, for as long as one arm keeps the largest index.

A leap allows the leader's sum some room to fall. The room sets how many steps the leap may take,
and the lowest mean on the way. The rule is asked whether that mean would keep the lead until then,
while the other arms' bounds grow. The room widens while it would, and narrows when it would not.

Where zeros are rare, a leap is longest if it stops at the zero that uses up the room. Such a leap
draws its total first, and looks for the place of that zero only if the total reaches it.
"""

from libc.math cimport INFINITY, fabs, floor, isinf, log1p, sqrt
from libc.stdint cimport int64_t

from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts
from satcore._core.rewards cimport draw_binomial
from satcore._core.selection.choice cimport pick_any
from satcore._core.selection.kernel cimport Reach
from satcore._core.simulation.feeding cimport (
    feed_in_order,
    feed_one,
    feed_sum,
    fewest_for_sum,
    longest_leap,
    needs_order,
)
from satcore._core.simulation.profile cimport mean_square_from, steps_within, update_profile
from satcore._core.simulation.run cimport waits_only_for
from satcore._core.stream cimport draw_uniform, random_beta, random_standard_exponential
from satcore._core.structures cimport Arm

cdef double FEWEST_STEPS = 24  # that pay for planning a leap, besides one for each arm scanned
cdef double WIDER = 1.25, NARROWER = 0.5  # the factors on the room
cdef double LONGEST_SHARE = 0.25  # of the leader's count


ctypedef struct Plan:
    Reach reach
    double zeros  # at the last of which the leap stops; infinite if it need not


cdef Leap leap_on_leader(Kernel kernel, Run run, Profile* profile, Pace* pace,
                         double stretch) noexcept nogil:
    """Record the rewards of the next steps, if the rule is sure to stay on the last arm played.

    `stretch` is 1, but in a test.
    """
    cdef Arm arm = run.latest
    if pace.is_due:
        return feed_one(kernel, run, explored_or(kernel, pace, arm))
    cdef double fewest = FEWEST_STEPS + kernel.size + fewest_for_sum(run)
    cdef double most = min(longest_leap(run), LONGEST_SHARE * kernel.tallies[arm].count)
    if most < fewest or not waits_only_for(run, arm) or kernel.exploring_chance() * fewest > 1:
        return Leap(arm, 0)
    update_profile(profile, run, arm)
    if kernel.model.has_amounts and (profile.usual != 0 or profile.hazard * fewest > 1):
        return Leap(arm, 0)  # A sale would end the leap too soon.
    most = min(most, kernel.most_at_once(0))
    cdef Plan plan = longest_plan(kernel, run, profile, pace, fewest, most)
    if not plan.reach.steps:
        return Leap(arm, 0)

    cdef double steps = floor(min(plan.reach.steps * stretch, longest_leap(run)))
    if not pace.chance:
        draw_wait(kernel, pace)
    if pace.wait == 0:
        return feed_one(kernel, run, explored_or(kernel, pace, arm))
    pace.is_due, steps = pace.wait < steps, min(steps, pace.wait)
    cdef Leap leap
    if needs_order(kernel):
        leap = feed_in_order(kernel, run, profile, arm, steps, True)
    elif isinf(plan.zeros):
        leap = feed_sum(kernel, run, arm, steps)
    else:
        leap = feed_until_zero(kernel, run, profile, arm, steps, floor(plan.zeros * stretch))
    pace.wait -= leap.steps
    return leap


cdef Plan longest_plan(Kernel kernel, Run run, const Profile* profile, Pace* pace, double fewest,
                       double most) noexcept nogil:
    """Narrow the room until the rule is sure to keep its leader. Failing that, plan no steps."""
    cdef Tally tally = kernel.tallies[run.latest]
    cdef bint counts_zeros = run.rewards.bernoulli and not (
        needs_order(kernel) or kernel.exploring_chance()
    )
    cdef double variance = mean_square_from(profile, tally.sum / tally.count)
    cdef double room = max(pace.room, sqrt(fewest * variance)), growth = WIDER
    cdef Plan plan = plan_with(profile, tally, room, counts_zeros, most)
    while plan.reach.steps < fewest <= most and 0 < room < INFINITY:
        room, growth = 2 * room, 1
        plan = plan_with(profile, tally, room, counts_zeros, most)
    while plan.reach.steps >= fewest:
        kernel.query.effort += kernel.size
        if kernel.keeps_lead(run.latest, plan.reach):
            pace.room = room * (growth if plan.reach.steps + 1 < most else 1)
            return plan
        room, growth = room * NARROWER, 1
        most = plan.reach.steps * NARROWER
        plan = plan_with(profile, tally, room, counts_zeros, most)
    pace.room, plan.reach.steps = 0, 0
    return plan


cdef Plan plan_with(const Profile* profile, Tally tally, double room, bint counts_zeros,
                    double most) noexcept nogil:
    """Plan the longest leap in which the mean falls by no more than `room` over the count."""
    cdef double mean = tally.sum / tally.count, lowest = mean - room / tally.count
    cdef double steps = steps_within(profile, tally, lowest, 1), zeros = INFINITY, enough
    if counts_zeros and lowest > 0 and profile.mean < 1:
        zeros = floor(room / lowest)
        # So many steps usually hold a few zeros less than that, so most leaps need only one draw.
        enough = (zeros - sqrt(zeros * profile.mean) / 2) / (1 - profile.mean)
        if enough > steps and steps < most:
            steps = enough
        else:
            zeros = INFINITY
    steps = floor(min(steps, most))
    cdef double highest = (tally.sum + steps * profile.span.highest) / (tally.count + steps)
    if steps_within(profile, tally, 2 * mean - lowest, -1) >= steps:
        highest = min(highest, 2 * mean - lowest)
    return Plan(Reach(steps, lowest - 1e-12 * fabs(lowest), max(highest, mean)), zeros)


cdef Leap feed_until_zero(Kernel kernel, Run run, const Profile* profile, Arm arm, double steps,
                          double zeros) noexcept nogil:
    """Record that many rewards of 0 or 1, or only those up to the zero with that number.

    The zeros lie at random among the ones, so the ones before that zero are beta-binomial.
    """
    cdef double ones = draw_binomial(run.rng, profile.mean, <int64_t>steps)
    if steps - ones >= zeros:
        ones = draw_binomial(
            run.rng, random_beta(run.rng, zeros, steps - ones - zeros + 1), <int64_t>ones
        )
        steps = ones + zeros
    kernel.record_leap(arm, Tally(steps, ones), Amounts(ones, ones))
    return Leap(arm, <int64_t>steps)


cdef inline void draw_wait(Kernel kernel, Pace* pace) noexcept nogil:
    pace.chance, pace.wait = kernel.exploring_chance(), INFINITY
    if pace.chance:
        pace.wait = floor(random_standard_exponential(kernel.query.rng) / -log1p(-pace.chance))


cdef inline Arm explored_or(Kernel kernel, Pace* pace, Arm leader) noexcept nogil:
    """Choose for a proposed step, which explores less often if the rule's chance has fallen."""
    cdef bint explores = draw_uniform(kernel.query.rng) * pace.chance < kernel.exploring_chance()
    pace.chance, pace.is_due = 0, False
    return pick_any(&kernel.query) if explores else leader
