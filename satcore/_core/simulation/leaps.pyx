"""Takes many steps of a settled rule as one draw.

If even m of its lowest rewards in a row could not unseat an arm, the rule plays it for the next m
steps whatever they pay. Only their sum matters then, which is one binomial or multinomial draw. As
m grows with the arm's count, T steps take about log T leaps. This is exact in distribution.

The rule itself is asked whether it would stay: the worst case is entered as the arm's tally, and
then taken back. So no rule is stated a second time here.

A change detector depends on the order of the rewards too, so its leaps are not exact. Where an
alarm is likely, they are so short that it sees nearly what it would see step by step, or there are
none. Elsewhere they are long, and `alarms.pyx` draws the rare alarms that their sums would hide.
"""

from libc.math cimport INFINITY, ceil, floor

from satcore._core.models.changes cimport restart_tests
from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts
from satcore._core.rewards cimport Span, Sums, draw_reward
from satcore._core.selection.kernel cimport mean_of
from satcore._core.simulation.alarms cimport (
    Alarm,
    due_alarm,
    mean_square_from,
    steps_to_trial,
    update_hazard,
)
from satcore._core.structures cimport NO_ARM

cdef double LONGEST = 2.0 ** 40  # far beyond this, NumPy's binomial draw loses digits
cdef double STEPS_FOR_A_VALUE = 8  # that a leap must span to be worth a draw for each value
cdef double ROOM = 1e-9  # the share of an arm's sum by which the worst case allows for rounding

# These three are in units of a window, which is the number of rewards that show a change.
cdef double SHORT_LEAP = 1.0 / 128  # the longest sum that a detector is given in place of steps
cdef double PHASE_MARGIN = 8  # at each end of a phase, in which no leap is long
cdef double SEAT_MARGIN = 2  # of the lowest rewards, which must not unseat the arm of a long leap


cdef Leap leap(Kernel kernel, Run run, Hazard* hazard, double guess,
               double stretch) noexcept nogil:
    """Record the rewards of the next steps, if the rule is sure to stay on one arm for enough.

    The caller counts the steps as played. The leap is at most `guess` long, and ends with the
    phase. It does not depend on the checkpoints or on the horizon. `stretch` is 1, but in a test.
    """
    cdef double threshold, steps
    cdef Arm arm = kernel.settled_on(&threshold)
    cdef double fewest = fewest_steps(run)
    if arm == NO_ARM or run.step < run.delay:
        return Leap(arm, 0)
    cdef Span span = run.rewards.span(run.first_row + arm)
    cdef Tally tally = kernel.tallies[arm]
    cdef Py_ssize_t i
    for i in range(run.waiting_arms.shape[0]):
        if run.waiting_arms[i] != arm:
            return Leap(arm, 0)
        span.lowest = min(span.lowest, run.waiting_rewards[i])
        span.highest = max(span.highest, run.waiting_rewards[i])

    cdef double most = min(LONGEST, kernel.most_at_once(span.highest), steps_left_in_phase(run))
    cdef double lowest = min(span.lowest, threshold), room = 0
    if not run.rewards.bernoulli:
        room = ROOM * abs(tally.sum)
    steps = min(guess, most)
    if lowest < threshold:
        steps = min(steps, (tally.sum - 2 * room - threshold * tally.count) / (threshold - lowest))
    steps = floor(steps)
    while steps >= fewest and not stays(kernel, arm, Tally(steps, steps * lowest - room)):
        steps = floor(steps / 2)
    if not steps >= fewest:
        return Leap(arm, 0)
    steps = floor(min(steps * stretch, most))
    if kernel.detects_changes:
        return Leap(arm, leap_with_detector(kernel, run, hazard, arm, steps, lowest))
    return Leap(arm, feed(kernel, run, arm, steps))


cdef int64_t leap_with_detector(Kernel kernel, Run run, Hazard* hazard, Arm arm, double steps,
                                double lowest) noexcept nogil:
    """Take up to that many steps, on which the rule is sure to stay but for an alarm."""
    update_hazard(hazard, kernel, run, arm)
    cdef double margin = ceil(PHASE_MARGIN * hazard.shortest_window)
    cdef double worst = SEAT_MARGIN * hazard.shortest_window
    cdef double steady = steps_left_in_phase(run) - margin
    if (
        run.step - run.starts[run.phase] < run.delay + margin
        or steady < fewest_steps(run)
        or (steps < worst and not stays(kernel, arm, Tally(worst, worst * lowest)))
    ):
        return short_leap(kernel, run, arm, steps, hazard.shortest_window)
    steps = min(steps, steady)
    if not hazard.is_rare:
        return short_leap(kernel, run, arm, steps, hazard.likely_window)

    restart_tests(&kernel.watches[arm])  # so that sums do not raise the drawn alarms a second time
    cdef Alarm alarm = due_alarm(hazard, kernel, run, arm)
    if 0 < alarm.rewards.count <= steady and stays(kernel, arm, alarm.rewards):
        kernel.record_leap(arm, alarm.rewards, alarm.amounts)
        return <int64_t>alarm.rewards.count
    return feed(kernel, run, arm, steps_to_trial(hazard, fewest_steps(run), steps))


cdef int64_t short_leap(Kernel kernel, Run run, Arm arm, double steps,
                        double window) noexcept nogil:
    """Take so few steps that their sum cannot hide a window of that length, or else none."""
    steps = floor(min(steps, SHORT_LEAP * window))
    return feed(kernel, run, arm, steps) if steps >= fewest_steps(run) else 0


cdef inline double fewest_steps(Run run) noexcept nogil:
    return STEPS_FOR_A_VALUE * run.rewards.values + 2 * run.delay


cdef inline double steps_left_in_phase(Run run) noexcept nogil:
    if run.phase + 1 == run.starts.shape[0]:
        return INFINITY
    return run.starts[run.phase + 1] - run.step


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


cdef int64_t feed(Kernel kernel, Run run, Arm arm, double steps) noexcept nogil:
    """Record the rewards that are waiting, and all the new ones but those that will then wait."""
    cdef Py_ssize_t i, waiting = run.waiting_arms.shape[0]
    cdef Sums sums = run.rewards.draw_many(run.first_row + arm, <int64_t>steps - waiting, run.rng)
    cdef double reward
    for i in range(waiting):
        reward = run.waiting_rewards[i]
        sums = Sums(sums.sum + reward, sums.positive + (reward > 0), sums.squares + reward * reward)
        run.waiting_rewards[i] = draw_reward(run.rewards, run.first_row + arm, run.rng)
    if kernel.detects_changes and kernel.model.is_normal:
        add_spread(kernel, run, arm, steps - 1)  # the sum itself gives one more residual
    kernel.record_leap(arm, Tally(steps, sums.sum), Amounts(sums.positive, sums.squares))
    kernel.query.effort += waiting + run.rewards.values
    return <int64_t>steps


cdef void add_spread(Kernel kernel, Run run, Arm arm, double residuals) noexcept nogil:
    """Give a Gaussian detector the residuals that it would expect of that many single rewards."""
    cdef Tally* spread = &kernel.watches[arm].spread
    spread.count += residuals
    spread.sum += residuals * mean_square_from(run, run.first_row + arm, mean_of(kernel, arm))
