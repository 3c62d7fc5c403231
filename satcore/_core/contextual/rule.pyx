"""The contextual rules: the best mean if it is good enough, and else a draw or an upper bound."""

from libc.math cimport INFINITY, log, sqrt

from satcore._core.contextual.chances cimport list_win_chances
from satcore._core.contextual.scores cimport DROPPED, arm_at
from satcore._core.contextual.vectors cimport vectors
from satcore._core.stream cimport draw_below, random_standard_normal


cdef Rule rule_of(Model model, object threshold, object alpha) except *:
    """The rule with this threshold or this alpha. Either may be None."""
    return Rule(
        INFINITY if threshold is None else level_of(model, threshold),
        -1 if alpha is None else alpha,
    )


cdef double level_of(Model model, double threshold) noexcept nogil:
    """The score whose mean reward is the threshold."""
    if not model.logistic:
        return threshold
    if threshold <= 0:
        return DROPPED / 2
    return INFINITY if threshold >= 1 else log(threshold / (1 - threshold))


cdef double bound_deviations(Model model, double alpha) noexcept nogil:
    """The deviations in LinUCB's bound. With a fixed prior it ignores the noise, as published."""
    return alpha / sqrt(model.noise()) if model.fixed_variance else alpha


cdef Arm choose(Scores scores, Rule rule, bitgen_t* rng) noexcept nogil:
    """Give the place of one candidate."""
    cdef double* deviations = scores.spare + scores.capacity  # how many are added to each mean
    cdef double alpha
    cdef Arm place
    if not list_satisfying(scores, rule.level):
        if rule.alpha < 0:
            for place in range(scores.size):
                deviations[place] = random_standard_normal(rng)
        else:
            alpha = bound_deviations(<Model>scores.model, rule.alpha)
            for place in range(scores.size):
                deviations[place] = alpha
        list_largest(scores, <Model>scores.model, deviations)
    return scores.places[draw_below(rng, scores.choices) if scores.choices > 1 else 0]


cdef void list_chances(Scores scores, Rule rule, Accuracy accuracy) noexcept nogil:
    """List the candidates that `choose` may give, with their chances."""
    if list_satisfying(scores, rule.level):
        share_evenly(scores)
    else:
        list_unsettled(scores, rule, accuracy)


cdef bint list_satisfying(Scores scores, double level) noexcept nogil:
    """List the candidates with the best mean, and tell whether that reaches the level."""
    cdef double best = vectors.largest(scores.means, NULL, 0, scores.padded)
    scores.choices = vectors.list_reaching(
        scores.places, scores.means, NULL, 0, scores.padded, max(best, DROPPED / 2)
    )
    if not scores.choices:
        list_remaining(scores)
    return best >= level


cdef void list_remaining(Scores scores) noexcept nogil:
    """List all that have not been dropped. It keeps a model of absurd numbers from crashing."""
    cdef Arm place
    scores.choices = 0
    for place in range(scores.size):
        if scores.means[place] != DROPPED:
            scores.places[scores.choices] = place
            scores.choices += 1
    if not scores.choices:
        scores.places[0], scores.choices = 0, 1


cdef void list_unsettled(Scores scores, Rule rule, Accuracy accuracy) noexcept nogil:
    cdef double alpha = bound_deviations(<Model>scores.model, rule.alpha)
    if rule.alpha < 0:
        list_win_chances(scores, accuracy)
    else:
        scores.fill_deviations()
        scores.choices = vectors.list_reaching(
            scores.places, scores.means, scores.deviations, alpha, scores.padded,
            vectors.largest(scores.means, scores.deviations, alpha, scores.padded),
        )
        share_evenly(scores)
    if not scores.choices or scores.places[scores.choices - 1] >= scores.size:
        list_remaining(scores)
        share_evenly(scores)


cdef void share_evenly(Scores scores) noexcept nogil:
    cdef Arm i
    for i in range(scores.choices):
        scores.chances[i] = 1.0 / scores.choices


cdef void list_largest(Scores scores, Model model, const double* deviations) noexcept nogil:
    """List the candidates whose mean plus so many deviations is the largest.

    It starts from the listed one with the best mean. Without shared weights, a cheap bound on the
    others' deviations then rules most of them out.
    """
    cdef Arm place, first = scores.places[0]
    cdef double value, best = scores.means[first] + deviations[first] * scores.deviation(first)
    cdef double bound = 1.000001 * sqrt(
        model.noise() * (vectors.dot(scores.context, scores.context, model.shape.own) + 1e-20)
    )
    cdef bint screens = not scores.has_deviations
    scores.choices = 1
    for place in range(scores.size):
        value = scores.means[place]
        if screens:
            if place == first or (
                value + max(deviations[place], 0.0) * bound * model.widths[arm_at(scores, place)]
                < best
            ):
                continue
            value += deviations[place] * scores.deviation(place)
        else:
            value += deviations[place] * scores.deviations[place]
        if value >= best and place != first:
            if value > best:
                best, scores.choices = value, 0
            scores.places[scores.choices] = place
            scores.choices += 1
