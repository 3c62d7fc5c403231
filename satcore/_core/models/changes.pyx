"""Notices that an arm's mean has changed, and forgets what came before.

Bare policies and the ledger both run `follow`. An arm has changed if its latest rewards differ from
its mean by more than chance explains. The evidence asked for grows with the logarithm of its count,
so a false alarm stays unlikely in a run of any length.

If an arm that was good enough has fallen, the others get a new chance: their means stay, but count
for little. That is costly if all arms have fallen together, so three things limit it. An arm that
was below the threshold already gives none. Nor does a fall that stays above the threshold. And if
the same arm causes the next one, the last found nothing better, so the others keep more.

Gaussian rewards are measured against their own spread where that is larger than the stated scale.
A scale that is only a little too small would otherwise raise an alarm every few rewards.

Where lower is better, all of this is turned round: to fall is to get worse, and so to rise.
"""

from libc.math cimport INFINITY, NAN, isnan, log, pow, sqrt

from satcore._core.models.reward_model cimport (
    evidence,
    reaches,
    shifted,
    variance_at,
    views_for_success,
)
from satcore._core.structures cimport likely, unlikely

# Tuned on the first scenarios of `bench/drift.py`, which reports others too.
cdef double SURPRISE = 6  # the evidence of a change, beyond the logarithm of the arm's count
cdef double CERTAINTY = 4  # the evidence that its latest rewards are past their level
cdef const double SMALLEST_RATIO = 1.25  # of odds or revenue: no smaller change is looked for...
cdef double SMALLEST_SHIFT = 0.1  # ...nor, of Gaussian rewards, a smaller share of their scale
cdef double KEPT = 2  # of an arm with a new chance: the views that would earn this many successes
cdef double KEPT_GROWTH = 16  # the factor on that for each earlier new chance from the same arm

cdef double DISTRUST = 4  # the factor on a variance's excess over the scale, to allow for skew
cdef double LARGEST_SQUARE = 9  # in variances: of a residual of totals, which may hold a change


# `showing_change` is compiled once for each of these. Each copy then has one caller, and so is
# inlined; in `follow`, with its sign as a constant.
ctypedef fused Sign:
    int
    double
    float


cdef Detector new_detector(const RewardModel* model, object threshold) except *:
    """The model must outlive the detector."""
    cdef double level = threshold if isinstance(threshold, float) else NAN
    return Detector(model, level, Change(0, 0, 0, 0, 0, 0, 0))


cdef Finding follow(Detector* detector, Memory memory, Py_ssize_t arm, Tally added, double name,
                    double now) noexcept nogil:
    """Watch rewards that have just been added to an arm's tally, and forget if they show a change.

    `name` stands for the arm in the record of the change, and `now` for the time.
    """
    cdef Tally tally = memory.tallies[arm]
    if tally.count < 1 or added.count <= 0:
        return NO_CHANGE
    cdef Tally* latest = (
        showing_change(detector, memory, arm, added, <int>1) if likely(detector.model.sign > 0)
        else showing_change(detector, memory, arm, added, <double>-1)
    )
    if likely(latest == NULL):
        return NO_CHANGE

    cdef double mean = tally.sum / tally.count, threshold = detector.threshold
    cdef bint satisfies = reaches(detector.model, mean, threshold)
    cdef bint has_lost = satisfies or (isnan(threshold) and latest == &memory.watches[arm].fallen)
    cdef Change* last = &detector.last
    last.number, last.arm, last.at = last.number + 1, name, now
    last.before, last.after = mean, mean_in_range(detector, latest[0])
    if has_lost:
        last.chances = last.chances + 1 if last.faller == name else 1
        last.faller = name
        give_new_chances(detector, memory, arm, threshold if satisfies else mean)
    cdef double count = count_kept(latest[0])
    keep_only(memory, arm, Tally(count, last.after * count))
    return EVERY_ARM if has_lost else ONE_ARM


cdef int add_quietly(const Detector* detector, Memory memory, Py_ssize_t arm, const Tally* parts,
                     int size) noexcept nogil:
    """Add rewards to a tried arm's tally and watch, part by part, and count the parts added.

    It stops before a part that shows a change, or that takes the mean across the threshold.
    """
    cdef RewardModel model = detector.model[0]  # copies, so that the loop can keep them at hand
    cdef Detector own = detector[0]
    cdef Tally tally = memory.tallies[arm]
    cdef Watch watch = memory.watches[arm]
    cdef Memory later = Memory(&tally, NULL, &watch, 1)
    cdef bint satisfies = reaches(&model, tally.sum / tally.count, own.threshold)
    cdef int i
    own.model = &model
    if model.has_amounts:
        later.amounts = &memory.amounts[arm]
    for i in range(size):
        tally = Tally(tally.count + parts[i].count, tally.sum + parts[i].sum)
        if (
            reaches(&model, tally.sum / tally.count, own.threshold) != satisfies
            or showing_change(&own, later, 0, parts[i], <float>model.sign) != NULL
        ):
            return add_quietly(detector, memory, arm, parts, i)
    memory.tallies[arm], memory.watches[arm] = tally, watch
    return size


cdef inline Tally* showing_change(const Detector* detector, Memory memory, Py_ssize_t arm,
                                  Tally added, Sign sign) noexcept nogil:
    """Add rewards to a tried arm's watch, and give its tally that shows a change, or NULL."""
    cdef Watch* watch = &memory.watches[arm]
    cdef Tally tally = memory.tallies[arm]
    cdef double mean = tally.sum / tally.count, level = detector.threshold
    cdef double earlier = (tally.sum - added.sum) / (tally.count - added.count)
    cdef bint satisfies = sign * mean >= sign * level
    if unlikely(satisfies != (sign * earlier >= sign * level)):
        watch.strayed = Tally(0, 0)  # The mean has crossed the threshold, so the test turns round.
    if detector.model.is_normal:
        note_residual(detector, &watch.spread, tally, added)

    cdef double unit = unit_of(detector, memory, arm)
    cdef double low = changed(detector, level if satisfies else mean, -sign, unit)
    cdef Tally counted = added
    if sign < 0 and detector.model.has_amounts:
        # One large cost would pass for a rise, so it counts for no more than a unit.
        unit = max(unit, 2 * low)
        counted.sum = min(added.sum, max(added.count, 1.0) * unit)
    cdef Tally* latest = NULL
    extend(&watch.fallen, counted, low, -sign)
    if shows(detector, tally, watch.fallen, low, unit):
        latest = &watch.fallen
    if not satisfies:
        if detector.model.has_amounts and sign > 0:  # where one large sale would pass for a rise
            return latest
        level, counted = changed(detector, mean, sign, unit), added
    extend(&watch.strayed, counted, level, -sign if satisfies else sign)
    if latest == NULL and shows(detector, tally, watch.strayed, level, unit):
        latest = &watch.strayed
    return latest


cdef inline void note_residual(const Detector* detector, Tally* spread, Tally tally,
                               Tally added) noexcept nogil:
    """Add the squared distance of new rewards from the earlier mean, in the unit of one reward."""
    cdef double earlier = tally.count - added.count, stated = pow(detector.model.scale, 2)
    if earlier < 1:
        return
    cdef double excess = added.sum - added.count * (tally.sum / tally.count)
    cdef double square = excess * excess * (tally.count / (earlier * added.count))
    if added.count > 1:
        square = min(square, LARGEST_SQUARE * (stated + excess_variance(detector, spread[0])))
    spread[0] = Tally(spread.count + 1, spread.sum + square)


cdef inline double excess_variance(const Detector* detector, Tally spread) noexcept nogil:
    """Give how far the residuals' mean square exceeds the square of the stated scale, or 0."""
    cdef double excess = spread.sum - pow(detector.model.scale, 2) * spread.count
    return excess / spread.count if excess > 0 and spread.count > 0 else 0


cdef inline double unit_of(const Detector* detector, Memory memory, Py_ssize_t arm) noexcept nogil:
    """Give the `unit` of an arm's rewards, as reward_model.pxd means it."""
    cdef double excess, total = memory.tallies[arm].sum, scale = detector.model.scale
    if detector.model.has_amounts:
        return memory.amounts[arm].squares / total if total > 0 else 0
    if not detector.model.is_normal:
        return 1
    excess = excess_variance(detector, memory.watches[arm].spread)
    return scale if likely(excess == 0) else sqrt(scale * scale + DISTRUST * excess)


cdef double rewards_to_show_fall(const Detector* detector, Memory memory, Py_ssize_t arm,
                                 double usual, double seen) noexcept nogil:
    """Give the fewest rewards with the mean `seen` that can show a fall from a satisfying mean."""
    cdef double threshold = detector.threshold, unit = unit_of(detector, memory, arm)
    if not (seen < threshold and variance_at(detector.model, threshold, unit) > 0):
        return INFINITY
    cdef double surprise = SURPRISE + log(memory.tallies[arm].count)
    return max(
        CERTAINTY / evidence(detector.model, 1, seen, threshold, unit),
        surprise / evidence(detector.model, 1, seen, usual, unit),
        1.0,
    )


cdef inline double changed(const Detector* detector, double mean, double sign,
                           double unit) noexcept nogil:
    """Give a mean after the smallest change that is looked for, upwards or downwards."""
    cdef double ratio = SMALLEST_RATIO if sign > 0 else 1 / SMALLEST_RATIO
    return shifted(detector.model, mean, ratio, sign * SMALLEST_SHIFT * unit)


cdef inline void extend(Tally* latest, Tally added, double level, double sign) noexcept nogil:
    """Add to the latest rewards, and empty them unless their mean is past the level."""
    latest.count += added.count
    latest.sum += added.sum
    cdef bint is_past = sign * (latest.sum - level * latest.count) > 0
    latest[0] = Tally(latest.count * is_past, latest.sum * is_past + 0.0)


cdef inline double mean_in_range(const Detector* detector, Tally latest) noexcept nogil:
    """A rate can leave its range where a view counts as less than 1, or allows for its context."""
    cdef double mean = latest.sum / latest.count
    return min(max(mean, 0.0), 1.0) if detector.model.is_rate else mean


cdef inline bint shows(const Detector* detector, Tally tally, Tally latest, double level,
                       double unit) noexcept nogil:
    """Tell whether the latest rewards are clearly past a level, and clearly not the arm's usual."""
    cdef double excess = latest.sum - level * latest.count
    cdef double variance = variance_at(detector.model, level, unit)
    # This bounds the first evidence from above, and spares nearly every call a logarithm.
    if likely(excess * excess <= CERTAINTY * latest.count * variance) or not variance > 0:
        return False
    cdef double seen = mean_in_range(detector, latest), mean = tally.sum / tally.count
    cdef double surprise = SURPRISE + log(tally.count)
    return (
        latest.count < tally.count
        and latest.count * (seen - mean) ** 2 >= surprise * variance_at(detector.model, mean, unit)
        and evidence(detector.model, latest.count, seen, mean, unit) >= surprise
        and evidence(detector.model, latest.count, seen, level, unit) >= CERTAINTY
    )


cdef void give_new_chances(const Detector* detector, Memory memory, Py_ssize_t fallen,
                           double level) noexcept nogil:
    """Cut the other arms' counts, so that they no longer rule out that level."""
    cdef double views = views_for_success(detector.model, level, unit_of(detector, memory, fallen))
    views = max(views * KEPT * pow(KEPT_GROWTH, detector.last.chances - 1), 1.0)
    cdef Py_ssize_t arm
    cdef Tally tally
    for arm in range(memory.size):
        tally = memory.tallies[arm]
        if arm != fallen and tally.count > views:
            keep_only(memory, arm, Tally(views, tally.sum / tally.count * views))


cdef void keep_only(Memory memory, Py_ssize_t arm, Tally kept) noexcept nogil:
    """Replace an arm's tally. Its sales keep their sizes."""
    cdef double share, sales, total = memory.tallies[arm].sum
    if memory.amounts != NULL:
        share = kept.sum / total if total > 0 else 0
        sales = min(memory.amounts[arm].sales * share, kept.count)
        memory.amounts[arm] = Amounts(sales, max(
            memory.amounts[arm].squares * share, kept.sum * (kept.sum / sales) if sales else 0
        ))
    memory.tallies[arm] = kept
    restart_tests(&memory.watches[arm])
