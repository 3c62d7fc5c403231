"""Takes many steps of a settled rule as one draw, exactly in distribution.

If even m of its lowest rewards in a row could not unseat an arm, the rule plays it for the next m
steps whatever they pay. Only their sum matters then, which is one binomial or multinomial draw. As
m grows with the arm's count, T steps take about log T leaps.

The rule itself is asked whether it would stay: the worst case is entered as the arm's tally, and
then taken back. So no rule is stated a second time here.
"""

from libc.math cimport floor

from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts
from satcore._core.rewards cimport Span, Sums, draw_reward
from satcore._core.structures cimport NO_ARM

cdef double LONGEST = 2.0 ** 40  # far beyond this, NumPy's binomial draw loses digits
cdef double STEPS_FOR_A_VALUE = 8  # that a leap must span to be worth a draw for each value
cdef double ROOM = 1e-9  # the share of an arm's sum by which the worst case allows for rounding


cdef Leap leap(Kernel kernel, Run run, double guess, double stretch) noexcept nogil:
    """Record the rewards of the next steps, if the rule is sure to stay on one arm for enough.

    The caller counts the steps as played. The leap is at most `guess` long, and ends with the
    phase. It does not depend on the checkpoints or on the horizon. `stretch` is 1, but in a test.
    """
    cdef double threshold, steps
    cdef Arm arm = kernel.settled_on(&threshold)
    cdef double fewest = STEPS_FOR_A_VALUE * run.rewards.values + 2 * run.delay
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

    cdef double most = min(LONGEST, kernel.most_at_once(span.highest))
    if run.phase + 1 < run.starts.shape[0]:
        most = min(most, run.starts[run.phase + 1] - run.step)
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
    feed(kernel, run, arm, <int64_t>steps)
    return Leap(arm, <int64_t>steps)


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


cdef void feed(Kernel kernel, Run run, Arm arm, int64_t steps) noexcept nogil:
    """Record the rewards that are waiting, and all the new ones but those that will then wait."""
    cdef Py_ssize_t i, waiting = run.waiting_arms.shape[0]
    cdef Sums sums = run.rewards.draw_many(run.first_row + arm, steps - waiting, run.rng)
    cdef double reward
    for i in range(waiting):
        reward = run.waiting_rewards[i]
        sums = Sums(sums.sum + reward, sums.positive + (reward > 0), sums.squares + reward * reward)
        run.waiting_rewards[i] = draw_reward(run.rewards, run.first_row + arm, run.rng)
    kernel.record_leap(arm, Tally(steps, sums.sum), Amounts(sums.positive, sums.squares))
    kernel.query.effort += waiting + run.rewards.values
