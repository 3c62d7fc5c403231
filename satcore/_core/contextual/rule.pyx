"""The contextual rules: the best mean if it is good enough, and else a draw or an upper bound."""

from libc.math cimport INFINITY, NAN, fabs, isnan, log, sqrt

from satcore._core.contextual.chances cimport Draw, list_win_chances
from satcore._core.contextual.scores cimport DROPPED, arm_at, reward_of
from satcore._core.contextual.vectors cimport vectors
from satcore._core.stream cimport draw_below, random_standard_normal

# The satisficing rule's draws are optimistic and narrow (Vaswani, Mehrabian, Durand and Kveton
# 2020). The largest of many draws from the posterior itself goes to too many poor arms, and narrow
# draws alone give up on good ones. Both numbers were tuned on the suite `context_rewards`.
cdef Draw OPTIMISTIC = Draw(1.75, 0.4), POSTERIOR = Draw(0, 1)
# These are the room that a threshold that moves asks for, as in rules/relative.pyx.
cdef double FEWEST_SUCCESSES = 21, GROWTH = 0.375
cdef double ROOM_FOR_SIZES = 1  # more with revenue, since an arm that seldom sells may sell dear


cdef Rule rule_of(Model model, object terms) except *:
    """Make the rule of a threshold, an alpha and the control's place. The first two may be None."""
    threshold, alpha, control = terms
    cdef Rule rule = Rule(
        level_of(model, threshold) if isinstance(threshold, float) else INFINITY,
        getattr(threshold, "slack", NAN), getattr(threshold, "margin", NAN), control,
        -1 if alpha is None else alpha, POSTERIOR if threshold is None else OPTIMISTIC,
    )
    if not -1 <= rule.control < model.size:
        raise ValueError("the control is not one of the model's arms")
    return rule


cdef double level_of(Model model, double threshold) noexcept nogil:
    """The score whose mean reward, times any value, is the threshold."""
    if not model.logistic:
        return threshold
    if threshold <= 0:
        return DROPPED / 2
    if model.has_values or model.amounts is not None:
        return log(threshold)
    return INFINITY if threshold >= 1 else log(threshold / (1 - threshold))


cdef double level_for(Scores scores, Rule rule) noexcept nogil:
    """The score that is good enough in this request.

    If the threshold moves, that is the leader's own when it has room to spare, and otherwise none.
    """
    if (<Model>scores.model).amounts is not None and (
        not (<Model>scores.model).amounts.tallies.squares
    ):
        return INFINITY  # Before the first sale, nothing tells what a sale is worth.
    if isnan(rule.slack) and isnan(rule.margin):
        return rule.level
    return relative_level(scores, <Model>scores.model, rule)


cdef double relative_level(Scores scores, Model model, Rule rule) noexcept nogil:
    list_satisfying(scores, INFINITY)
    cdef Arm leader = scores.places[0]
    if scores.choices > 1 or arm_at(scores, leader) == rule.control:
        return INFINITY
    cdef double successes = model.tallies.squares if model.logistic else model.tallies.observations
    cdef double z = GROWTH * log(max(successes / FEWEST_SUCCESSES, 1.0))
    if model.amounts is not None:
        z += ROOM_FOR_SIZES
    cdef double level, mean = scores.means[leader]
    if isnan(rule.margin):
        scores.fill_deviations()
        scores.means[leader] = DROPPED
        level = vectors.largest(scores.means, scores.deviations, z, scores.padded)
        scores.means[leader], level = mean, reward_of(scores, level)
        level -= rule.slack * fabs(level)
    elif open_control(scores, model, &rule.control):
        level = reward_of(scores, scores.aside.means[0] + z * scores.aside.deviation(0))
        level += rule.margin * fabs(level)
    else:
        return INFINITY
    return mean if reward_of(scores, mean - z * scores.deviation(leader)) >= level else INFINITY


cdef bint open_control(Scores scores, Model model, const Arm* control) noexcept nogil:
    """Score the control, and tell whether that could be done. It needs its row of any pairs."""
    cdef Arm place = 0
    if control[0] < 0 or not model.counts[control[0]]:
        return False
    if not scores.has_aside:
        if model.shape.pair:
            while place < scores.size and arm_at(scores, place) != control[0]:
                place += 1
            if place == scores.size:
                return False
            scores.aside.pair_rows[0] = place if scores.arms == NULL else scores.pair_rows[place]
        scores.aside.open(model, scores.given_context, control, 1, scores.pairs)
        scores.aside.fill_deviations()  # now, while `control` is there to be read
        scores.has_aside = True
    return True


cdef double bound_deviations(Model model, double alpha) noexcept nogil:
    """The deviations in LinUCB's bound. With a fixed prior it ignores the noise, as published."""
    return alpha / sqrt(model.noise()) if model.fixed_variance else alpha


cdef Arm choose(Scores scores, Rule rule, bitgen_t* rng) noexcept nogil:
    """Give the place of one candidate."""
    cdef double* deviations = scores.spare + scores.capacity  # how many are added to each mean
    cdef double alpha
    cdef Arm place
    if not list_satisfying(scores, level_for(scores, rule)):
        if rule.alpha < 0:
            for place in range(scores.size):
                deviations[place] = rule.draw.lift + rule.draw.spread * random_standard_normal(rng)
        else:
            alpha = bound_deviations(<Model>scores.model, rule.alpha)
            for place in range(scores.size):
                deviations[place] = alpha
        list_largest(scores, <Model>scores.model, deviations)
    return scores.places[draw_below(rng, scores.choices) if scores.choices > 1 else 0]


cdef void list_chances(Scores scores, Rule rule, Accuracy accuracy) noexcept nogil:
    """List the candidates that `choose` may give, with their chances."""
    if list_satisfying(scores, level_for(scores, rule)):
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
        list_win_chances(scores, rule.draw, accuracy)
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
