"""Draws the rare alarms that a change detector would raise during a leap.

An alarm comes from a window of unusually low rewards. Trials come at random steps, at a rate that
bounds the rate of such windows from above. A trial draws rewards that are tilted towards low
values, and shows them to a copy of the detector. If they raise an alarm, the trial is accepted with
the probability that undoes both the tilt and the bound. So alarms come at their own rate, which is
never computed, and each comes with the rewards that raised it. This is thinning, with importance
sampling.

It is not exact. It takes alarms to be independent of each other and of a leap's sum, it checks the
bound at only a few means, and it draws a long window in grains of several rewards.
"""

from libc.math cimport INFINITY, ceil, exp, floor, log, sqrt
from libc.stdint cimport int64_t

from satcore._core.models.changes cimport (
    NO_CHANGE,
    Detector,
    Memory,
    Watch,
    count_kept,
    follow,
    restart_tests,
    rewards_to_show_fall,
)
from satcore._core.rewards cimport Outcome, Sums, draw_binomial, draw_reward
from satcore._core.stream cimport draw_uniform, random_standard_exponential

cdef double GROWTH = 1.25  # of the arm's count or residuals, after which the hazard is recomputed
cdef double HALF_BAND = 2.0 ** 0.25  # the ratio of the slopes at a band's middle and at its edge
cdef double STEEPEST = 0.02  # the last band keeps this share of the mean's lead over the lowest
cdef double SLACK = 2  # the factor on the bound, for the means at which it is not checked
cdef double GRAINS = 512  # in a window, up to twice this; a shorter one has a grain for each reward
cdef double REACH = 8  # in windows: how long a band's watch is warmed up, and a trial may last
cdef int64_t BETWEEN_TRIALS = 128  # the grains of ordinary rewards that a warm watch moves on by
cdef double RARE = 0.1  # the most trials of a band in one window, if alarms are to count as rare
cdef double FAIR_CHANCE = 1e-3  # the bound on a band's alarms while the count doubles


ctypedef struct Copy:  # of the detector and one arm, so that a trial leaves no trace
    Detector detector
    Tally tally
    Amounts amounts
    Watch watch


cdef void update_hazard(Hazard* hazard, Kernel kernel, Run run, Arm arm) noexcept nogil:
    """Divide the low means into bands, and bound the rate of each band's alarms.

    The bounds stay valid as the arm's count grows, since the detector then asks for more evidence.
    """
    cdef Tally tally = kernel.tallies[arm]
    cdef Arm row = run.first_row + arm
    cdef double residuals = kernel.watches[arm].spread.count
    if (
        hazard.row == row
        and hazard.count <= tally.count < GROWTH * hazard.count
        and residuals <= GROWTH * hazard.residuals
    ):
        return
    cdef double lowest = run.rewards.span(row).lowest
    cdef Tilt plain = tilted(run, row, 0, lowest)
    cdef double usual = max(tally.sum / tally.count, plain.mean)  # which its mean may yet reach
    hazard.row, hazard.count, hazard.residuals = row, tally.count, residuals
    hazard.size, hazard.rate = 0, 0
    hazard.shortest_window = window_at(kernel, arm, usual, lowest)
    hazard.likely_window, hazard.is_rare = tally.count, True

    # A gentler slope than the first would need a window that is longer than the arm's past.
    cdef double slope = 1 / sqrt(tally.count * (run.rewards.moments(row).variance or 1))
    cdef Band band
    cdef int i
    band.low, band.watch, band.is_warm = plain.mean, kernel.watches[arm], False
    restart_tests(&band.watch)
    for i in range(MOST_BANDS):
        band.high, band.tilt = band.low, tilted(run, row, slope, lowest)
        band.low = tilted(run, row, slope * HALF_BAND, lowest).mean
        if band.low - lowest <= STEEPEST * (plain.mean - lowest) or i == MOST_BANDS - 1:
            band.low = lowest
        add_band(hazard, band, kernel, arm, usual)
        kernel.query.effort += 2 * run.rewards.values
        if band.low == lowest:
            break
        slope *= HALF_BAND * HALF_BAND


cdef void add_band(Hazard* hazard, Band band, Kernel kernel, Arm arm, double usual) noexcept nogil:
    """Complete a band that has its means and its tilt, and keep it if it can have an alarm."""
    cdef double window
    cdef double[3] means = [band.low, band.tilt.mean, band.high]
    cdef int i
    band.window, band.chance = INFINITY, 0
    for i in range(3):
        window = window_at(kernel, arm, usual, means[i])
        if window <= hazard.count:
            band.window = min(band.window, window)
            band.chance = max(
                band.chance, SLACK * untilting(band.tilt, Tally(window, window * means[i]))
            )
    if band.chance == 0:
        return
    if band.low == band.tilt.lowest:
        band.low = -INFINITY
    band.grain = max(floor(band.window / GRAINS), 1.0)
    hazard.bands[hazard.size] = band
    hazard.size += 1
    hazard.rate += band.chance / band.grain
    if band.chance * band.window / band.grain > RARE:
        hazard.is_rare = False
    if band.chance * hazard.count / band.window > FAIR_CHANCE:
        hazard.likely_window = min(hazard.likely_window, band.window)


cdef double window_at(Kernel kernel, Arm arm, double usual, double seen) noexcept nogil:
    cdef Memory memory = Memory(kernel.tallies, kernel.amounts, kernel.watches, kernel.size)
    return rewards_to_show_fall(&kernel.detector, memory, arm, usual, seen)


cdef double steps_to_trial(Hazard* hazard, double fewest, double most) noexcept nogil:
    """Give the steps until the next trial, within those limits, and count them as taken."""
    cdef double steps = most
    if hazard.rate * most > max(hazard.clock, 0.0):
        steps = min(max(ceil(hazard.clock / hazard.rate), fewest), most)
    hazard.clock -= hazard.rate * steps
    return steps


cdef Alarm due_alarm(Hazard* hazard, Kernel kernel, Run run, Arm arm) noexcept nogil:
    """Make the trials that are due, until one is accepted."""
    cdef Alarm alarm = no_alarm()
    if not hazard.has_clock:
        hazard.has_clock, hazard.clock = True, random_standard_exponential(run.rng)
    while hazard.clock <= 0 and hazard.size and not alarm.rewards.count:
        hazard.clock += random_standard_exponential(run.rng)
        alarm = trial(draw_band(hazard, run), kernel, run, arm)
    return alarm


cdef Band* draw_band(Hazard* hazard, Run run) noexcept nogil:
    cdef double target = hazard.rate * draw_uniform(run.rng)
    cdef int i
    for i in range(hazard.size - 1):
        target -= hazard.bands[i].chance / hazard.bands[i].grain
        if target < 0:
            return &hazard.bands[i]
    return &hazard.bands[hazard.size - 1]


cdef Alarm trial(Band* band, Kernel kernel, Run run, Arm arm) noexcept nogil:
    """Draw a window that starts now, and give it if it raises an alarm and is accepted.

    An alarm belongs to the step at which its test started, and to the band of its mean. So no two
    trials can stand for the same one.
    """
    cdef Arm row = run.first_row + arm
    cdef int64_t _, grains = <int64_t>(REACH * band.window / band.grain)
    cdef Copy copy
    kernel.query.effort += grains * run.rewards.values

    # Ordinary rewards come first, since a test that is under way cannot start now.
    for _ in range(min(grains, BETWEEN_TRIALS) if band.is_warm else grains):
        copy = copy_of(kernel, arm, band.watch)
        raises_alarm(&copy, Tally(band.grain, draw_sum(run, row, band.grain)))
        band.watch = copy.watch
    band.is_warm = True

    cdef Alarm alarm = no_alarm()
    cdef Tally* window = &alarm.rewards
    cdef Sums sums
    copy = copy_of(kernel, arm, band.watch)
    for _ in range(grains):
        sums = draw_tilted(run, row, band.tilt, <int64_t>band.grain)
        add(window, &alarm.amounts, band.grain, sums)
        add(&copy.tally, &copy.amounts, band.grain, sums)
        if raises_alarm(&copy, Tally(band.grain, sums.sum)):
            if (
                copy.tally.count == count_kept(window[0])  # so this whole window raised it
                and band.low < window.sum / window.count <= band.high
                and draw_uniform(run.rng) * band.chance < untilting(band.tilt, window[0])
            ):
                return alarm
            break
        if window.count not in (copy.watch.fallen.count, copy.watch.strayed.count):
            break
    return no_alarm()


cdef inline Copy copy_of(Kernel kernel, Arm arm, Watch tests) noexcept nogil:
    """Copy what the detector knows of an arm, but with those tests under way."""
    cdef Copy copy
    copy.detector, copy.tally, copy.watch = kernel.detector, kernel.tallies[arm], tests
    copy.amounts = kernel.amounts[arm] if kernel.model.has_amounts else Amounts(0, 0)
    copy.watch.spread = kernel.watches[arm].spread
    return copy


cdef inline bint raises_alarm(Copy* copy, Tally added) noexcept nogil:
    cdef Memory memory = Memory(&copy.tally, &copy.amounts, &copy.watch, 1)
    return follow(&copy.detector, memory, 0, added, 0, 0) != NO_CHANGE


cdef inline Alarm no_alarm() noexcept nogil:
    return Alarm(Tally(0, 0), Amounts(0, 0))


cdef inline void add(Tally* tally, Amounts* amounts, double count, Sums sums) noexcept nogil:
    tally[0] = Tally(tally.count + count, tally.sum + sums.sum)
    amounts[0] = Amounts(amounts.sales + sums.positive, amounts.squares + sums.squares)


cdef inline double draw_sum(Run run, Arm row, double size) noexcept nogil:
    if size == 1:
        return draw_reward(run.rewards, row, run.rng)
    return run.rewards.draw_many(row, <int64_t>size, run.rng).sum


cdef inline double weight_of(Outcome outcome, Tilt tilt) noexcept nogil:
    if not outcome.chance > 0:
        return 0
    return outcome.chance * exp(-tilt.slope * (outcome.value - tilt.lowest))


cdef Tilt tilted(Run run, Arm row, double slope, double lowest) noexcept nogil:
    cdef Tilt tilt = Tilt(slope, lowest, 0, 0)
    cdef double weight, excess = 0
    cdef Outcome outcome
    cdef Py_ssize_t i
    for i in range(run.rewards.values):
        outcome = run.rewards.outcome(row, i)
        weight = weight_of(outcome, tilt)
        tilt.total += weight
        excess += weight * (outcome.value - lowest)
    tilt.mean = lowest + excess / tilt.total
    return tilt


cdef double untilting(Tilt tilt, Tally rewards) noexcept nogil:
    """Give the ratio of those rewards' true probability to their tilted one."""
    cdef double excess = rewards.sum - tilt.lowest * rewards.count
    return exp(tilt.slope * excess + rewards.count * log(tilt.total))


cdef Sums draw_tilted(Run run, Arm row, Tilt tilt, int64_t size) noexcept nogil:
    """Draw how often each value comes, among the draws that no earlier value has taken."""
    cdef Sums sums = Sums(0, 0, 0)
    cdef double weight, rest = tilt.total
    cdef Outcome outcome
    cdef int64_t taken
    cdef Py_ssize_t i
    for i in range(run.rewards.values):
        outcome = run.rewards.outcome(row, i)
        weight = weight_of(outcome, tilt)
        taken = size if weight >= rest else draw_binomial(run.rng, weight / rest, size)
        size, rest = size - taken, rest - weight
        sums.sum += taken * outcome.value
        sums.positive += taken * (outcome.value > 0)
        sums.squares += taken * outcome.value * outcome.value
        if not size:
            break
    return sums
