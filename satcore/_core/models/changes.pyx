"""Notices that an arm's mean has changed, and forgets what came before.

Bare policies and the ledger both run `follow`. An arm has changed if its latest rewards differ from
its mean by more than chance explains. The evidence asked for grows with the logarithm of its count,
so a false alarm stays unlikely in a run of any length.

If an arm that was good enough has fallen, the others get a new chance: their means stay, but count
for little. That is costly if all arms have fallen together, so three things limit it. An arm that
was below the threshold already gives none. Nor does a fall that stays above the threshold. And if
the same arm causes the next one, the last found nothing better, so the others keep more.
"""

from libc.math cimport NAN, isnan, log, pow

from satcore._core.models.divergence cimport sat_bernoulli_kl, sat_gaussian_kl
from satcore._core.structures cimport likely

# Tuned on the first scenarios of `bench/drift.py`, which reports others too.
cdef double SURPRISE = 6  # the evidence of a change, beyond the logarithm of the arm's count
cdef double CERTAINTY = 4  # the evidence that its latest rewards are past their level
cdef double SMALLEST_RATIO = 1.25  # of the odds or of revenue: no smaller change is looked for...
cdef double SMALLEST_SHIFT = 0.1  # ...nor, of Gaussian rewards, a smaller share of their scale
cdef double KEPT = 2  # of an arm with a new chance: the views that would earn this many successes
cdef double KEPT_GROWTH = 16  # the factor on that for each earlier new chance from the same arm


cdef Detector new_detector(object threshold, str family, double scale) except *:
    return Detector(
        threshold if isinstance(threshold, float) else NAN, family == "bernoulli",
        family == "revenue", scale, Change(0, 0, 0, 0, 0, 0, 0),
    )


cdef Finding follow(Detector* detector, Memory memory, Py_ssize_t arm, Tally added, double name,
                    double now) noexcept nogil:
    """Watch rewards that have just been added to an arm's tally, and forget if they show a change.

    `name` stands for the arm in the record of the change, and `now` for the time.
    """
    cdef Watch* watch = &memory.watches[arm]
    cdef Tally tally = memory.tallies[arm]
    if tally.count < 1 or added.count <= 0:
        return NO_CHANGE
    cdef double mean = tally.sum / tally.count, threshold = detector.threshold
    cdef bint satisfies = mean >= threshold
    cdef double low = shifted(detector, threshold if satisfies else mean, -1), high
    cdef Tally* latest = NULL
    if extend(&watch.fallen, added, low, -1) and shows(detector, memory, arm, watch.fallen, low):
        latest = &watch.fallen
    if satisfies:
        watch.risen = Tally(0, 0)
        if extend(&watch.below, added, threshold, -1) and latest == NULL:
            if shows(detector, memory, arm, watch.below, threshold):
                latest = &watch.below
    elif detector.revenue:  # where one large sale would pass for a rise
        watch.below = Tally(0, 0)
    else:
        watch.below, high = Tally(0, 0), shifted(detector, mean, 1)
        if extend(&watch.risen, added, high, 1) and shows(detector, memory, arm, watch.risen, high):
            latest = &watch.risen
    if likely(latest == NULL):
        return NO_CHANGE

    cdef bint has_lost = latest != &watch.risen and (satisfies or isnan(threshold))
    cdef Change* last = &detector.last
    last.number, last.arm, last.at = last.number + 1, name, now
    last.before, last.after = mean, mean_in_range(detector, latest[0])
    if has_lost:
        last.chances = last.chances + 1 if last.faller == name else 1
        last.faller = name
        give_new_chances(detector, memory, arm, threshold if satisfies else mean)
    # The latest rewards were picked for being unusual, so they count only half.
    cdef double count = max(latest.count / 2, 1.0)
    keep_only(memory, arm, Tally(count, last.after * count))
    return EVERY_ARM if has_lost else ONE_ARM


cdef inline double shifted(const Detector* detector, double mean, int sign) noexcept nogil:
    """Give a mean after the smallest change that is looked for, upwards or downwards."""
    cdef double ratio = SMALLEST_RATIO if sign > 0 else 1 / SMALLEST_RATIO
    if detector.bernoulli:
        return mean * ratio / (1 + mean * (ratio - 1))
    return mean * ratio if detector.revenue else mean + sign * SMALLEST_SHIFT * detector.scale


cdef inline bint extend(Tally* latest, Tally added, double level, int sign) noexcept nogil:
    """Add to the latest rewards. Say whether their mean is past the level, or else empty them."""
    latest.count += added.count
    latest.sum += added.sum
    if sign * (latest.sum - level * latest.count) > 0:
        return True
    latest[0] = Tally(0, 0)
    return False


cdef inline double mean_in_range(const Detector* detector, Tally latest) noexcept nogil:
    """Where a view counts as less than 1, a mean of clicks can pass 1."""
    cdef double mean = latest.sum / latest.count
    return min(mean, 1.0) if detector.bernoulli else mean


cdef inline double variance_at(const Detector* detector, Memory memory, Py_ssize_t arm,
                               double mean) noexcept nogil:
    """Give the variance of a reward of this arm, if it had that mean."""
    if detector.bernoulli:
        return mean * (1 - mean)
    if not detector.revenue:
        return detector.scale * detector.scale
    cdef double total = memory.tallies[arm].sum
    return mean * memory.amounts[arm].squares / total if total > 0 else 0


cdef inline bint shows(const Detector* detector, Memory memory, Py_ssize_t arm, Tally latest,
                       double level) noexcept nogil:
    """Tell whether the latest rewards are clearly past a level, and clearly not the arm's usual."""
    cdef double excess = latest.sum - level * latest.count
    cdef double variance = variance_at(detector, memory, arm, level)
    # This bounds the first evidence from above, and spares nearly every call a logarithm.
    if likely(excess * excess < CERTAINTY * latest.count * variance) or not variance > 0:
        return False
    cdef Tally tally = memory.tallies[arm]
    return (
        latest.count < tally.count
        and evidence(detector, latest, level, variance / level) >= CERTAINTY
        and evidence(detector, latest, tally.sum / tally.count, variance / level)
        >= SURPRISE + log(tally.count)
    )


cdef double evidence(const Detector* detector, Tally latest, double mean,
                     double sale) noexcept nogil:
    """Give n KL(the latest mean, that mean). Revenue counts as Poisson sales of that size."""
    cdef double seen = mean_in_range(detector, latest)
    if detector.bernoulli:
        return latest.count * sat_bernoulli_kl(seen, mean)
    if not detector.revenue:
        return latest.count * sat_gaussian_kl(seen, mean, detector.scale)
    return latest.count * (mean - seen + (seen * log(seen / mean) if seen > 0 else 0)) / sale


cdef void give_new_chances(const Detector* detector, Memory memory, Py_ssize_t fallen,
                           double level) noexcept nogil:
    """Cut the other arms' counts, so that they no longer rule out that level."""
    cdef double variance = variance_at(detector, memory, fallen, level), views = 4
    if detector.bernoulli:
        views = 1 / variance
    elif detector.revenue:
        views = variance / (level * level)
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
    memory.watches[arm] = Watch(Tally(0, 0), Tally(0, 0), Tally(0, 0))
