"""Draws the rewards of many steps on one arm, and records them.

With a delay, every reward that is waiting must be of that arm and that phase. Nothing has looked at
those, so they are as good as new draws: a leap leaves them waiting, and records new ones at once.
"""

from libc.math cimport floor, isinf

from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts
from satcore._core.rewards cimport Outcome, Sums, draw_reward
from satcore._core.selection.kernel cimport accumulate, any_update_index, record
from satcore._core.simulation.alarms cimport Copy, copy_of, raises_alarm
from satcore._core.simulation.run cimport is_due
from satcore._core.stream cimport draw_uniform, random_standard_exponential


cdef enum:
    MOST_IN_ORDER = 1 << 16  # unusual rewards in one leap, so that Ctrl-C need not wait


cdef Leap feed_one(Kernel kernel, Run run, Arm arm) noexcept nogil:
    """Take one ordinary step on an arm, whatever rewards are waiting."""
    cdef double reward = draw_reward(run.rewards, run.first_row + arm, run.rng)
    cdef Arm due = arm
    if is_due(run, &due, &reward):
        record(kernel, due, reward, any_update_index)
    return Leap(arm, 1)


cdef Leap feed_sum(Kernel kernel, Run run, Arm arm, double steps) noexcept nogil:
    cdef Sums sums = run.rewards.draw_many(run.first_row + arm, <int64_t>steps, run.rng)
    kernel.record_leap(arm, Tally(steps, sums.sum), Amounts(sums.positive, sums.squares))
    kernel.query.effort += run.rewards.values
    return Leap(arm, <int64_t>steps)


cdef Leap feed_in_order(Kernel kernel, Run run, const Profile* profile, Arm arm, double steps,
                        UpdateIndex update_index) noexcept nogil:
    """Record up to that many rewards as single steps would, but stop at an alarm or a sale.

    It goes from one unusual reward, such as a click, to the next. The usual ones in between all
    push a detector the same way, so if their sum raises no alarm, none of them does. They go to a
    copy of the detector, and only the last reward of all is recorded in the ordinary way.
    """
    cdef bint has_runs = not isinf(profile.hazard) and not (
        kernel.model.is_normal or (kernel.model.has_amounts and profile.usual != 0)
    )
    cdef Tally before = kernel.tallies[arm]
    cdef double reward = 0, usual = 0, quiet, left = steps - 1
    cdef Copy copy
    cdef int i
    if kernel.detects_changes:
        copy = copy_of(kernel, arm, kernel.watches[arm])
    copy.tally = before
    for i in range(MOST_IN_ORDER + 1):
        if has_runs:
            usual = floor(random_standard_exponential(run.rng) / profile.hazard)
            quiet = pass_usual(kernel, &copy, profile.usual, min(usual, left))
            usual, left = usual - quiet, left - quiet
        if usual > 0:
            reward = profile.usual
            break
        reward = (
            draw_unusual(run, profile) if has_runs
            else draw_reward(run.rewards, profile.row, run.rng)
        )
        if (
            left == 0 or i == MOST_IN_ORDER or kernel.model.has_amounts
            or not passes(kernel, &copy, Tally(1, reward))
        ):
            break
        left -= 1
    kernel.query.effort += i

    cdef Tally added = Tally(steps - 1 - left, copy.tally.sum - before.sum)
    accumulate(kernel, arm, added.count, added.sum, keep_index)
    if kernel.detects_changes:
        kernel.watches[arm] = copy.watch
        kernel.whole[arm].count += added.count
        kernel.whole[arm].sum += added.sum
    record(kernel, arm, reward, update_index)
    return Leap(arm, <int64_t>(steps - left))


cdef inline double pass_usual(Kernel kernel, Copy* copy, double reward,
                              double count) noexcept nogil:
    """Add up to that many equal rewards to the copy, and count those before any alarm."""
    cdef double passed = 0, size = count, level = kernel.detector.threshold, excess
    while passed < count and size >= 1:
        size = min(size, count - passed)
        excess = copy.tally.sum - level * copy.tally.count
        # The detector's tests turn round at the very step where the mean crosses the threshold.
        if size > 1 and kernel.detects_changes and excess * (excess + size * (reward - level)) <= 0:
            size = floor(size / 2)
        elif passes(kernel, copy, Tally(size, size * reward)):
            passed += size
            size *= 2
        else:
            size = floor(size / 2)
    return passed


cdef inline bint passes(Kernel kernel, Copy* copy, Tally added) noexcept nogil:
    """Add rewards to the copy, unless they raise an alarm."""
    cdef Copy before = copy[0]
    copy.tally = Tally(copy.tally.count + added.count, copy.tally.sum + added.sum)
    if kernel.detects_changes and raises_alarm(copy, added):
        copy[0] = before
        return False
    return True


cdef inline double draw_unusual(Run run, const Profile* profile) noexcept nogil:
    """Draw a reward, given that it is not the usual one."""
    if run.rewards.bernoulli:
        return 1 - profile.usual
    cdef double total = 0, reward = profile.usual
    cdef Outcome outcome
    cdef Py_ssize_t i
    for i in range(run.rewards.values):
        outcome = run.rewards.outcome(profile.row, i)
        if outcome.value != profile.usual and outcome.chance > 0:
            total += outcome.chance
            if draw_uniform(run.rng) * total < outcome.chance:
                reward = outcome.value
    return reward
