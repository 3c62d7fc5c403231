"""Takes many steps of a settled rule as one draw.

If even m of its lowest rewards in a row could not unseat an arm, the rule plays it for the next m
steps whatever they pay. Only their sum matters then, which is one binomial or multinomial draw. As
m grows with the arm's count, T steps take about log T leaps. This is exact in distribution.
Gaussian rewards have no lowest value, so their worst case is the deepest fall of `profile.pyx`.

The rule itself is asked whether it would stay: the worst case is entered as the arm's tally, and
then taken back. So no rule is stated a second time here.

A change detector depends on the order of the rewards too, so its leaps are not exact. Where an
alarm is likely, they are so short that it sees nearly what it would see step by step, or there are
none. Elsewhere they are long, and `alarms.pyx` draws the rare alarms that their sums would hide.
"""

from libc.math cimport ceil, floor
from libc.stdint cimport int64_t

from satcore._core.models.changes cimport restart_tests
from satcore._core.models.family cimport Tally
from satcore._core.selection.kernel cimport mean_of
from satcore._core.simulation.alarms cimport Alarm, due_alarm, steps_to_trial, update_hazard
from satcore._core.simulation.feeding cimport (
    feed_sum,
    fewest_for_sum,
    longest_leap,
    steps_left_in_phase,
)
from satcore._core.simulation.profile cimport (
    deepest_fall,
    mean_square_from,
    steps_within,
    update_profile,
)
from satcore._core.simulation.run cimport waits_only_for
from satcore._core.structures cimport NO_ARM, Arm

cdef double ROOM = 1e-9  # the share of an arm's sum by which the worst case allows for rounding

# These three are in units of a window, which is the number of rewards that show a change.
cdef double SHORT_LEAP = 1.0 / 128  # the longest sum that a detector is given in place of steps
cdef double PHASE_MARGIN = 8  # at each end of a phase, in which no leap is long
cdef double SEAT_MARGIN = 2  # of the lowest rewards, which must not unseat the arm of a long leap


cdef Leap leap_if_settled(Kernel kernel, Run run, Profile* profile, Hazard* hazard, double guess,
                          double stretch) noexcept nogil:
    """Record the rewards of the next steps, if the rule is sure to stay on one arm for enough.

    The leap is at most `guess` long, and ends with the phase. `stretch` is 1, but in a test.
    """
    cdef double threshold
    cdef Arm arm = kernel.settled_on(&threshold)
    cdef bint is_gaussian = not run.rewards.values
    if arm == NO_ARM or not waits_only_for(run, arm) or (is_gaussian and kernel.detects_changes):
        return Leap(arm, 0)
    update_profile(profile, run, arm)
    cdef Tally tally = kernel.tallies[arm]
    cdef double most = min(longest_leap(run), kernel.most_at_once(profile.span.highest))
    cdef double lowest = min(profile.mean if is_gaussian else profile.span.lowest, threshold)
    cdef double room = 0 if run.rewards.bernoulli else ROOM * abs(tally.sum)
    cdef double steps = min(guess, most), fewest = fewest_for_sum(run), fall = 0
    if is_gaussian:
        steps = min(steps, steps_within(profile, tally, threshold, 1) / 2)
    elif lowest < threshold:
        steps = min(steps, (tally.sum - 2 * room - threshold * tally.count) / (threshold - lowest))
    steps = floor(steps)
    while steps >= fewest:
        if is_gaussian:
            fall = deepest_fall(profile, steps)
        if stays(kernel, arm, Tally(steps, steps * lowest - fall - room)):
            break
        steps = floor(steps / 2)
    if not steps >= fewest:
        return Leap(arm, 0)
    steps = floor(min(steps * stretch, most))
    if kernel.detects_changes:
        return leap_with_detector(kernel, run, profile, hazard, arm, steps, lowest)
    return feed_sum(kernel, run, arm, steps)


cdef Leap leap_with_detector(Kernel kernel, Run run, const Profile* profile, Hazard* hazard,
                             Arm arm, double steps, double lowest) noexcept nogil:
    """Take up to that many steps, on which the rule is sure to stay but for an alarm."""
    update_hazard(hazard, kernel, run, arm)
    cdef double margin = ceil(PHASE_MARGIN * hazard.shortest_window)
    cdef double worst = SEAT_MARGIN * hazard.shortest_window
    cdef double steady = steps_left_in_phase(run) - margin
    if (
        run.step - run.starts[run.phase] < run.delay + margin
        or steady < fewest_for_sum(run)
        or (steps < worst and not stays(kernel, arm, Tally(worst, worst * lowest)))
    ):
        return short_leap(kernel, run, profile, arm, steps, hazard.shortest_window)
    steps = min(steps, steady)
    if not hazard.is_rare:
        return short_leap(kernel, run, profile, arm, steps, hazard.likely_window)

    restart_tests(&kernel.watches[arm])  # so that sums do not raise the drawn alarms a second time
    cdef Alarm alarm = due_alarm(hazard, kernel, run, arm)
    if 0 < alarm.rewards.count <= steady and stays(kernel, arm, alarm.rewards):
        kernel.record_leap(arm, alarm.rewards, alarm.amounts)
        return Leap(arm, <int64_t>alarm.rewards.count)
    return feed(kernel, run, profile, arm, steps_to_trial(hazard, fewest_for_sum(run), steps))


cdef Leap short_leap(Kernel kernel, Run run, const Profile* profile, Arm arm, double steps,
                     double window) noexcept nogil:
    """Take so few steps that their sum cannot hide a window of that length, or else none."""
    steps = floor(min(steps, SHORT_LEAP * window))
    return feed(kernel, run, profile, arm, steps) if steps >= fewest_for_sum(run) else Leap(arm, 0)


cdef bint stays(Kernel kernel, Arm arm, Tally worst) noexcept nogil:
    """Tell whether the rule would still be settled on an arm after those rewards."""
    cdef Tally tally = kernel.tallies[arm]
    cdef double threshold, total = kernel.total
    kernel.tallies[arm] = Tally(tally.count + worst.count, tally.sum + worst.sum)
    kernel.total += worst.count
    kernel.update_index(arm)
    cdef bint settled = kernel.settled_on(&threshold) == arm
    kernel.tallies[arm], kernel.total = tally, total
    kernel.update_index(arm)
    return settled


cdef Leap feed(Kernel kernel, Run run, const Profile* profile, Arm arm,
               double steps) noexcept nogil:
    """Record a sum. A Gaussian detector also gets the residuals that it expects of the steps."""
    cdef Tally* spread
    if kernel.detects_changes and kernel.model.is_normal:
        spread = &kernel.watches[arm].spread
        spread.count += steps - 1  # the sum itself gives one more
        spread.sum += (steps - 1) * mean_square_from(profile, mean_of(kernel, arm))
    return feed_sum(kernel, run, arm, steps)
