"""Notices that rewards no longer fit a model, and has it forget what came before.

These are the cumulative-sum tests of models/changes.pyx, with each reward set against what the
model expected in its own context. A *stray* holds the latest rewards that speak for a change, and
starts anew whenever they stop doing so. There are three kinds of change:

- One arm has fallen or risen. It moves to its new level, and its past counts for little.
- The whole traffic has, as between morning and evening. All the arms move, and nothing is lost.
- The higher scores no longer earn more, as when tastes have changed. The whole past then fades.
"""

from libc.math cimport exp, fabs, log, pow, sqrt
from libc.string cimport memset

from satcore._core.contextual.forgetting cimport fade, fade_arm, shift_all
from satcore._core.contextual.model cimport Changes, Stray, Watch, block_of, require_arm
from satcore._core.models.divergence cimport sat_bernoulli_kl
from satcore._core.structures cimport NO_ARM, likely

# The first six are those of a plain policy's detector.
cdef double SURPRISE = 6  # the evidence of a change, beyond the logarithm of the count so far
cdef double CERTAINTY = 4  # the evidence that the change is at least the smallest
cdef double SMALLEST_RATIO = 1.25  # of odds: no smaller change is looked for...
cdef double SMALLEST_SHIFT = 0.1  # ...nor, in a linear model, a smaller share of the noise
cdef double KEPT = 2  # of an arm with a new chance: the precision for each of its own weights
cdef double KEPT_GROWTH = 16  # the factor on that for each earlier new chance from the same arm

# A logistic model that does not fit is too sure of itself, so no stray counts on more than this.
cdef double SUREST = 0.9
cdef double FARTHEST_SCORE = 4  # from the usual one, for the same reason
cdef double LARGEST_SHARE = 0.6  # of one arm in a change that is taken for the whole traffic's
cdef double LEAST_LOSS = 0.5  # the share of the scores' worth whose loss counts as a change
cdef double LEAST_WORTH = 0.05  # the share of that worth which is always taken to be left
cdef double SCORES_REMEMBERED = 200  # in the usual score
cdef double NEW_CHANCE_BELOW = 0.1  # of the fallen arm's precision; larger arms are being shown
cdef double WILD = 4  # the factor on the noise, beyond which squares are carried to the next stray
# The ranking leaves out a larger square. It is a reward's fourth power, so its sum could overflow.
cdef double LARGEST_SQUARE = 1e280
cdef Arm ARMS_FOR_A_ROW = 64  # whose strays are read, on average, while the common one lasts


cdef void watch(Model model, Arm arm, double score, double variance, double expected,
                double reward) noexcept nogil:
    cdef Changes* changes = model.changes
    cdef double noise = model.noise()
    cdef Stray* own = follow(model, block_of(model, arm).watch, expected, 0, reward, noise)
    cdef Stray* common = follow(
        model, &changes.watch, expected, sqrt(max(noise * variance, 0.0)), reward, noise
    )
    cdef bint has_fallen
    if own != NULL:
        has_fallen = own == &block_of(model, arm).watch.fallen
        common = &changes.watch.fallen if has_fallen else &changes.watch.risen
        if have_others_strayed(model, common[0], own[0], noise) and (
            is_spread(model, common[0], has_fallen)
        ):
            change_all(model, common[0])
        else:
            change_arm(model, arm, own[0], has_fallen)
    elif common != NULL and is_look_due(model, common[0]) and (
        is_spread(model, common[0], common == &changes.watch.fallen)
    ):
        change_all(model, common[0])
    elif follow_ranking(model, score, variance, expected, reward, noise):
        note_change(model, NO_ARM, Stray(1, expected, expected, 0))
        fade(model, share_to_keep(model, changes.ranking))
        restart_watches(model)


cdef inline bint is_look_due(Model model, Stray common) noexcept nogil:
    """Tell whether to read all the arms' strays. With many arms that is not done at each reward.

    The common stray goes on while one arm accounts for it, since the others may yet follow.
    """
    return not <size_t>min(max(common.count, 0.0), 1e9) % (1 + model.size // ARMS_FOR_A_ROW)


cdef double share_to_keep(Model model, Stray ranking) noexcept nogil:
    """Let the past count for the stray's rewards, times the share of its worth that is left."""
    cdef double worth = min(max(1 + ranking.observed / ranking.expected, LEAST_WORTH), 1.0)
    return worth * min(ranking.count / model.tallies.observations, 0.25)


cdef inline void restart(Model model, Stray* stray, double usual_squares) noexcept nogil:
    """Start a stray anew. In a linear model it keeps the squares that the noise cannot explain.

    A wild reward drags the model along, so the rewards after it all seem to stray the other way.
    """
    cdef double wild = 0 if model.logistic else max(stray.squares - WILD * usual_squares, 0.0)
    stray[0] = Stray(0, 0, 0, wild)


cdef inline Stray* follow(Model model, Watch* watch, double expected, double doubt, double reward,
                          double noise) noexcept nogil:
    """Add a reward to both strays, and give the one that shows a change, or NULL.

    Each expects about as much as if the score were off by `doubt` in its direction. A young model
    errs in the same way on many arms at once, which would else pass for a change of them all.
    """
    cdef double low = expected - doubt, high = expected + doubt, rate = min(expected, 1.0)
    if model.logistic:
        low = min(expected / (1 + doubt * (1 - rate)), SUREST)
        high = expected * (1 + doubt) / (1 + doubt * rate)
    if extend(model, &watch.fallen, low, reward, -1, noise):
        return &watch.fallen
    return &watch.risen if extend(model, &watch.risen, high, reward, 1, noise) else NULL


cdef inline bint extend(Model model, Stray* stray, double expected, double reward, double sign,
                        double noise) noexcept nogil:
    """Add a reward to a stray in that direction, and tell whether the stray shows a change."""
    stray.count, stray.expected = stray.count + 1, stray.expected + expected
    stray.observed += reward
    stray.squares += (reward - expected) * (reward - expected)
    cdef double level, variance, ratio = SMALLEST_RATIO if sign > 0 else 1 / SMALLEST_RATIO
    if model.logistic:
        level = stray.count + (ratio - 1) * stray.expected
        level = ratio * stray.expected * stray.count / level
        variance = level * (1 - level / stray.count)
    else:  # Against their own squares, no single wild reward can pass for a change.
        level = stray.expected + sign * SMALLEST_SHIFT * sqrt(noise) * stray.count
        variance = max(noise * stray.count, stray.squares)
    cdef double excess = sign * (stray.observed - level)
    if not excess > 0:
        restart(model, stray, noise * stray.count)
        return False
    # This bounds the evidence from above, and spares nearly every call a logarithm.
    if likely(excess * excess < CERTAINTY * variance) or not variance > 0:
        return False
    return (
        evidence(model, stray[0], level, variance) >= CERTAINTY
        and evidence(model, stray[0], stray.expected, variance) >= surprising(model)
    )


cdef double surprising(Model model) noexcept nogil:
    """The evidence that is asked for. It goes by all the observations, since any arm may stray."""
    return SURPRISE + log(max(model.tallies.observations, 1.0))


cdef double evidence(Model model, Stray stray, double total, double variance) noexcept nogil:
    """Measure how unlikely a stray's rewards are if they were expected to add up to that total."""
    if not model.logistic:
        return (stray.observed - total) * (stray.observed - total) / (2 * variance)
    return stray.count * sat_bernoulli_kl(
        min(max(stray.observed / stray.count, 0.0), 1.0), min(total / stray.count, 1 - 1e-9)
    )


cdef inline bint follow_ranking(Model model, double score, double variance, double expected,
                                double reward, double noise) noexcept nogil:
    """Tell whether the higher scores have stopped earning more.

    This stray weighs each reward's residual by its score's distance from the usual one. What it
    `expected` is the sum that would be missing if the scores were worth nothing.
    """
    cdef Changes* changes = model.changes
    cdef Stray* stray = &changes.ranking
    cdef double distance = score - changes.usual_score, slope = 1
    changes.usual_score += distance / min(max(model.tallies.observations, 1.0), SCORES_REMEMBERED)
    cdef double residual = (reward - expected) * distance, square = residual * residual
    cdef double usual = expected - distance  # the reward that the usual score stands for
    if model.logistic:
        if fabs(distance) > FARTHEST_SCORE or not expected < SUREST:
            return False
        slope, usual = expected * (1 - expected), expected * exp(-distance)
        usual /= 1 - expected + usual
        square = (square + slope * distance * distance) / 2  # Rare clicks alone understate it.
    elif square > LARGEST_SQUARE:
        return False
    stray.count, stray.expected = stray.count + 1, stray.expected + (expected - usual) * distance
    stray.observed, stray.squares = stray.observed + residual, stray.squares + square
    # A ranking that the model is unsure of has had no worth to lose.
    stray.observed += slope * min(noise * variance, distance * distance)
    cdef double excess = -stray.observed - LEAST_LOSS * stray.expected
    if not excess > 0:
        restart(model, stray, noise * stray.expected)
        return False
    variance = 2 * max(noise * stray.expected, stray.squares)
    return excess * excess >= CERTAINTY * variance and (
        stray.observed * stray.observed >= surprising(model) * variance
    )


cdef double shift_of(Model model, Stray stray) noexcept nogil:
    """Give the move of the scores that would have expected a stray's rewards."""
    if not model.logistic:
        return (stray.observed - stray.expected) / stray.count
    cdef double observed = min(max(stray.observed, 0.0), stray.count)
    cdef double expected = min(max(stray.expected, 0.5), stray.count)
    return log((observed + 0.5) / expected * (stray.count - expected + 0.5)
               / (stray.count - observed + 0.5))


cdef bint have_others_strayed(Model model, Stray common, Stray own, double noise) noexcept nogil:
    """Tell whether the whole traffic's stray is still a surprise without one arm's."""
    cdef Stray rest = Stray(common.count - own.count, common.expected - own.expected,
                            common.observed - own.observed, 0)
    cdef double variance = max(noise * rest.count, common.squares)
    return (
        0 < rest.count and (rest.observed - rest.expected) * (own.observed - own.expected) > 0
        and (0 < rest.expected < rest.count or not model.logistic)
        and evidence(model, rest, rest.expected, variance) >= SURPRISE
    )


cdef bint is_spread(Model model, Stray common, bint has_fallen) noexcept nogil:
    """Tell whether no single arm accounts for a stray of the whole traffic."""
    cdef Stray own
    cdef Arm arm
    for arm in range(model.size):
        if model.counts[arm]:
            own = block_of(model, arm).watch.fallen
            if not has_fallen:
                own = block_of(model, arm).watch.risen
            if (own.observed - own.expected) / (common.observed - common.expected) > LARGEST_SHARE:
                return False
    return True


cdef void change_all(Model model, Stray common) noexcept nogil:
    note_change(model, NO_ARM, common)
    shift_all(model, shift_of(model, common))
    restart_watches(model)


cdef void change_arm(Model model, Arm arm, Stray stray, bint has_fallen) noexcept nogil:
    """Move an arm to its new level, about as sure of that as half of the stray's rewards make it.

    It keeps enough for its offset's prior not to undo the move.
    """
    cdef double precision = block_of(model, arm).own.gram[0], kept = stray.count
    if model.logistic:
        kept = max(stray.observed * (1 - stray.observed / stray.count), 0.0) + 0.5
    kept = max(kept / 2 * model.shape.own, 2 / model.own_prior_variance[0])
    note_change(model, arm, stray)
    fade_arm(model, arm, kept / precision if kept < precision else 1, shift_of(model, stray))
    if has_fallen and not model.shape.item:
        give_new_chances(model, arm, NEW_CHANCE_BELOW * precision)
    memset(block_of(model, arm).watch, 0, sizeof(Watch))
    restart_common_watches(model)


cdef void give_new_chances(Model model, Arm fallen, double most_precision) noexcept nogil:
    """Let the arms that the fallen one had kept out count for little, so that they are retried."""
    cdef Changes* changes = model.changes
    changes.falls = changes.falls + 1 if changes.faller == fallen else 1
    changes.faller = fallen
    cdef double precision, kept = KEPT * model.shape.own * pow(KEPT_GROWTH, changes.falls - 1)
    cdef Arm arm
    for arm in range(model.size):
        if model.counts[arm] and arm != fallen:
            precision = block_of(model, arm).own.gram[0]
            if kept < precision < most_precision:
                fade_arm(model, arm, kept / precision, 0)


cdef void note_change(Model model, Arm arm, Stray stray) noexcept nogil:
    cdef Changes* changes = model.changes
    changes.number, changes.arm, changes.at = changes.number + 1, arm, 0
    for arm in range(model.size):  # The tally of the observations would not do, since it fades.
        changes.at += model.counts[arm]
    changes.before, changes.after = stray.expected / stray.count, stray.observed / stray.count


cdef void restart_common_watches(Model model) noexcept nogil:
    memset(&model.changes.watch, 0, sizeof(Watch))
    model.changes.ranking = Stray(0, 0, 0, 0)


cdef void restart_watches(Model model) noexcept nogil:
    cdef Arm arm
    restart_common_watches(model)
    for arm in range(model.size):
        if model.counts[arm]:
            memset(block_of(model, arm).watch, 0, sizeof(Watch))


def credit_late(Model model not None, const Arm[::1] arms not None,
                const double[::1] changes not None):
    """Add late changes of rewards to the strays that speak for a fall, which may hold them."""
    cdef Py_ssize_t row
    cdef Stray* strays[2]
    cdef Stray* ranking = &model.changes.ranking
    cdef double distance
    cdef int i
    for row in range(min(arms.shape[0], changes.shape[0])):
        require_arm(model, arms[row])
        strays[0], strays[1] = &model.changes.watch.fallen, &block_of(model, arms[row]).watch.fallen
        for i in range(2):
            if strays[i].count:
                strays[i].observed += changes[row]
        # Its score is not known here, so it counts as a reward for one well above the usual.
        if ranking.count:
            distance = 2 if model.logistic else 2 * sqrt(ranking.expected / ranking.count)
            ranking.observed += distance * fabs(changes[row])
