"""Draws the rewards of many steps on one arm, and records them.

With a delay, every reward that is waiting must be of that arm and that phase. Nothing has looked at
those, so they are as good as new draws: a leap leaves them waiting, and records new ones at once.
"""

from libc.math cimport floor

from satcore._core.models.changes cimport Memory, add_quietly
from satcore._core.models.family cimport Tally
from satcore._core.models.revenue cimport Amounts
from satcore._core.rewards cimport Outcome, Sums, draw_reward
from satcore._core.selection.kernel cimport any_update_index, record
from satcore._core.simulation.run cimport is_due
from satcore._core.stream cimport draw_uniform, random_standard_exponential

# Streaks of the usual reward are drawn at once if its chance is above exp(-0.4), or two thirds.
cdef double MOST_HAZARD = 0.4


cdef enum:
    PARTS = 64  # that are drawn at a time
    MOST_BATCHES = 1024  # of those in one leap, so that Ctrl-C need not wait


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
                        bint updates_index) noexcept nogil:
    """Record up to that many rewards as single steps would, but stop at an alarm or a sale.

    It goes from one unusual reward, such as a click, to the next. The usual ones in between all
    push a detector the same way, so if their sum raises no alarm, none of them does. The reward
    at which it stops is recorded in the ordinary way, with all that it sets off.
    """
    cdef Tally before = kernel.tallies[arm]
    cdef Tally parts[PARTS + 1]
    cdef double reward = 0, left = steps
    cdef int size, passed
    cdef Py_ssize_t effort = 1 + run.rewards.values // 8  # of a part, at most
    cdef bint stops = False
    for _ in range(1 + MOST_BATCHES // effort):
        size = draw_parts(kernel, run, profile, &left, &parts[0])
        passed = add_parts(kernel, arm, &parts[0], size - kernel.model.has_amounts)
        kernel.query.effort += size * effort
        stops = passed < size
        if stops:
            reward = parts[passed].sum if parts[passed].count == 1 else profile.usual
            add_before_last(kernel, arm, reward, parts[passed].count)
        if stops or left == 0:
            break
    cdef int64_t added = <int64_t>(kernel.tallies[arm].count - before.count + 0.5)
    kernel.total += added
    if kernel.detects_changes:
        kernel.whole[arm].count += added
        kernel.whole[arm].sum += kernel.tallies[arm].sum - before.sum
    if stops:
        record(kernel, arm, reward, keep_index)
    if updates_index:
        kernel.record_leap(arm, Tally(0, 0), Amounts(0, 0))
    return Leap(arm, added + stops)


cdef inline int draw_parts(Kernel kernel, Run run, const Profile* profile, double* left,
                           Tally* parts) noexcept nogil:
    """Draw some of the rewards that are left, each part one reward or a streak of usual ones."""
    cdef bint has_streaks = profile.hazard < MOST_HAZARD and not (
        kernel.model.is_normal or (kernel.model.has_amounts and profile.usual != 0)
    )
    cdef int size = 0, most = 1 if kernel.model.has_amounts else PARTS
    cdef double usual = 0, steps = left[0]
    while steps > 0 and size < most:
        if has_streaks:
            usual = min(floor(random_standard_exponential(run.rng) / profile.hazard), steps)
            parts[size] = Tally(usual, usual * profile.usual)
            size, steps = size + (usual > 0), steps - usual
        if steps > 0:
            parts[size] = Tally(1, (
                draw_unusual(run, profile) if has_streaks
                else draw_reward(run.rewards, profile.row, run.rng)
            ))
            size, steps = size + 1, steps - 1
    left[0] = steps
    return size


cdef inline void add_before_last(Kernel kernel, Arm arm, double reward,
                                 double count) noexcept nogil:
    """Add all but the last of that many equal rewards, or else those before the first alarm."""
    cdef double size = count - 1
    cdef Tally part
    while size >= 1:
        part = Tally(size, size * reward)
        count = count - size if add_parts(kernel, arm, &part, 1) else size
        size = floor(count / 2)


cdef inline int add_parts(Kernel kernel, Arm arm, const Tally* parts, int size) noexcept nogil:
    """Add parts to an arm's tally, and count those before any that a detector must see in full."""
    cdef Memory memory = Memory(kernel.tallies, kernel.amounts, kernel.watches, kernel.size)
    cdef int i
    if kernel.detects_changes and size:
        return add_quietly(&kernel.detector, memory, arm, parts, size)
    for i in range(size):
        kernel.tallies[arm].count += parts[i].count
        kernel.tallies[arm].sum += parts[i].sum
    return size


cdef inline double draw_unusual(Run run, const Profile* profile) noexcept nogil:
    """Draw a reward, given that it is not the usual one."""
    if run.rewards.bernoulli:
        return 1 - profile.usual
    cdef double total = 0, reward = profile.usual
    cdef Outcome outcome
    cdef Py_ssize_t i
    if profile.hazard * run.rewards.values > 1:  # so that drawing again is sooner done than a scan
        while reward == profile.usual:
            reward = draw_reward(run.rewards, profile.row, run.rng)
        return reward
    for i in range(run.rewards.values):
        outcome = run.rewards.outcome(profile.row, i)
        if outcome.value != profile.usual and outcome.chance > 0:
            total += outcome.chance
            if draw_uniform(run.rng) * total < outcome.chance:
                reward = outcome.value
    return reward
