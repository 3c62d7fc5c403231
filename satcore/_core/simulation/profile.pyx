"""Bounds how far an arm's mean can move during a leap.

One bound takes every reward to be the worst. The other is the inequality of Bernstein, which holds
for all the partial sums at once (Freedman 1975). It is asked for a chance of exp(-42), or 6e-19.
That is less than the error in the chance of one simulated reward, whose uniform draw has 53 bits.
"""

from libc.math cimport INFINITY, isinf, log, sqrt

from satcore._core.rewards cimport Moments, Outcome

cdef double SURPRISE = 42  # -ln of the chance that is neglected


cdef Profile profile_of(Run run, Arm row) noexcept nogil:
    cdef Span span = run.rewards.span(row)
    cdef Moments moments = run.rewards.moments(row)
    cdef double at_lowest = 0, at_highest = 0
    cdef Outcome outcome
    cdef Py_ssize_t i
    for i in range(run.rewards.values):
        outcome = run.rewards.outcome(row, i)
        at_lowest += outcome.chance * (outcome.value == span.lowest)
        at_highest += outcome.chance * (outcome.value == span.highest)
    cdef double usual = span.lowest if at_lowest >= at_highest else span.highest
    cdef double chance = max(at_lowest, at_highest)
    cdef double hazard = 0 if chance >= 1 else -log(chance)
    return Profile(row, span, moments.mean, moments.variance, usual, hazard)


cdef double deepest_fall(const Profile* profile, double steps) noexcept nogil:
    """Give how far any sum of up to that many Gaussian rewards can fall short of its mean."""
    return sqrt(2 * SURPRISE * profile.variance * steps)


cdef double steps_within(const Profile* profile, Tally tally, double level,
                         double sign) noexcept nogil:
    """Count the rewards that cannot take a mean below a level, or above it if `sign` is -1."""
    cdef double worst = profile.span.lowest if sign > 0 else profile.span.highest
    cdef double room = sign * (tally.sum - level * tally.count), loss = sign * (level - worst)
    if not room >= 0:
        return 0
    if loss <= 0 or isinf(room):
        return INFINITY
    cdef double steps = room / loss, likely_steps = INFINITY
    cdef double drift = sign * (level - profile.mean)
    if drift > 0:  # the true mean is past the level, so that drift gets half of the room
        room /= 2
        likely_steps = room / drift
    cdef double jump = 0 if isinf(worst) else sign * (profile.mean - worst)
    if profile.variance > 0:
        likely_steps = min(
            likely_steps, room * (room / (2 * SURPRISE) - jump / 3) / profile.variance
        )
    return max(steps, likely_steps)
