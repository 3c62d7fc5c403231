"""One segment of a contextual deployment, as requests need it, and its live rule.

The rule has the steps of live_rule.pyx. A draw is made from the listed chances themselves, so its
propensity is true however closely they follow the exact Thompson draw's.
"""

import numpy as np

from satcore._core.contextual.solving import solve

cimport cython
from libc.math cimport INFINITY

from satcore._core.contextual.chances cimport SERVED
from satcore._core.contextual.rule cimport (
    bound_deviations,
    level_for,
    list_satisfying,
    list_unsettled,
    rule_of,
    share_evenly,
)
from satcore._core.contextual.scores cimport DROPPED, arm_at, chance_at, prepare
from satcore._core.contextual.solving cimport is_solved
from satcore._core.contextual.vectors cimport vectors
from satcore._core.selection.exploring cimport mixed
from satcore._core.serving.arms cimport ArmIndex
from satcore._core.serving.shares cimport wins_race
from satcore._core.stream cimport draw_below, draw_uniform

cdef double SURE = 2  # the deviations by which a score must pass the level to be free of its cap
# A slate's later picks keep the first one's chances while the earlier picks had less than this.
cdef double MOST_RULED_OUT = 0.02


def prepare_for_requests(Model model not None):
    """Do the work that the first request would otherwise do."""
    solve(model)
    prepare(model)
    return model


@cython.final
cdef class ModelSegment(ServedSegment):
    """Its model never learns, so segments may share one. `terms` are those of its rule.

    `spec` has the features that the model was made for.
    """

    def __cinit__(self, uint64_t key, Model model not None, ArmIndex arms not None, spec, terms,
                  shares, closed, open_decisions):
        if not is_solved(model) or not model.size == arms.size == len(closed):
            raise ValueError("the model does not fit the catalogue")
        self.key, self.model, self.arms, self.spec = key, model, arms, spec
        self.threshold, self.rule = terms[0], rule_of(model, terms)
        self.explore, self.trial = shares
        self.closed = closed
        self.synced_cap_left = np.maximum(closed, 1) - open_decisions
        self.cap_left = np.array(self.synced_cap_left)

    cdef int count_open(self, Arm arm) except -1 nogil:
        self.cap_left[arm] -= 1
        return 0

    cdef Arm draw(self, Scores scores, bitgen_t* rng, double* propensity) noexcept nogil:
        list_live(self, scores, &self.cap_left[0])
        cdef Arm i, place, untried = count_untried(self, scores)
        cdef double luck = draw_uniform(rng), trial = self.trial if untried else 0
        if luck < self.explore:
            place = nth_remaining(self, scores, <Arm>draw_below(rng, scores.remaining), False)
        elif luck < self.explore + trial:
            place = nth_remaining(self, scores, <Arm>draw_below(rng, untried), True)
        else:
            luck, place = draw_uniform(rng), scores.places[0]
            for i in range(scores.choices):
                if scores.chances[i] > 0:
                    place, luck = scores.places[i], luck - scores.chances[i]
                    if luck < 0:
                        break
        propensity[0] = share_of(self, scores, place, chance_at(scores, place), untried)
        return place

    cdef Arm draw_for_user(self, Scores scores, uint64_t user, double* propensity) noexcept nogil:
        list_live(self, scores, &self.synced_cap_left[0])
        cdef Arm place, winner = scores.places[0], i = 0, untried = count_untried(self, scores)
        cdef double chance, share, best = INFINITY
        cdef bint is_listed
        propensity[0] = 1
        for place in range(scores.size):
            is_listed = i < scores.choices and scores.places[i] == place
            if scores.means[place] != DROPPED:
                chance = scores.chances[i] if is_listed else 0
                share = share_of(self, scores, place, chance, untried)
                if wins_race(user, self.arms.keys[arm_at(scores, place)], share, &best):
                    winner, propensity[0] = place, share
            i += is_listed
        return winner


cdef void list_live(ModelSegment segment, Scores scores, const double* cap_left) noexcept nogil:
    """List the chances of the rule's own pick, by ascending place."""
    cdef Rule rule = segment.rule
    cdef double alpha
    if scores.ruled_out < MOST_RULED_OUT and rule_out_dropped(scores):
        return
    rule.level = level_for(scores, rule)
    if rule.alpha >= 0:
        scores.fill_deviations()
        alpha = bound_deviations(segment.model, rule.alpha)
        if not list_uncapped(scores, cap_left, scores.deviations, alpha, DROPPED / 2):
            list_uncapped(scores, NULL, NULL, 0, DROPPED / 2)
        if scores.choices:
            share_evenly(scores)
            return
    elif list_satisfying(scores, rule.level):
        if (scores.choices == 1 and cap_left[arm_at(scores, scores.places[0])] >= 1) or (
            list_uncapped(scores, cap_left, NULL, 0, rule.level)
        ):
            share_evenly(scores)
            return
    else:
        scores.ruled_out = 0
    list_unsettled(scores, rule, SERVED)


cdef bint rule_out_dropped(Scores scores) noexcept nogil:
    """Share the dropped candidates' chances among the others, unless that would err too much."""
    cdef Arm i
    cdef double dropped = 0
    for i in range(scores.choices):
        if scores.means[scores.places[i]] == DROPPED:
            dropped, scores.chances[i] = dropped + scores.chances[i], 0
    scores.ruled_out += dropped
    if not scores.ruled_out < MOST_RULED_OUT:
        return False
    cdef double growth = 1 / (1 - dropped)
    for i in range(scores.choices):
        scores.chances[i] *= growth
    return True


cdef Arm list_uncapped(Scores scores, const double* cap_left, const double* deviations, double z,
                       double level) noexcept nogil:
    """List the best of the candidates that reach a level and are under their caps, and count them.

    They are measured by their means plus z deviations. Without caps, it lists all that reach it.
    """
    cdef Arm i, place, size
    cdef double value, best = level
    scores.choices = size = vectors.list_reaching(
        scores.places, scores.means, deviations, z, scores.padded, level
    )
    if cap_left == NULL:
        return size
    scores.choices = 0
    for i in range(size):
        place = scores.places[i]
        value = scores.means[place] + (z * deviations[place] if deviations != NULL else 0)
        if value >= best and (
            cap_left[arm_at(scores, place)] >= 1
            or (deviations == NULL and value - SURE * scores.deviation(place) >= level)
        ):
            if value > best:
                best, scores.choices = value, 0
            scores.places[scores.choices] = place
            scores.choices += 1
    return scores.choices


cdef inline bint is_untried(ModelSegment segment, Scores scores, Arm place) noexcept nogil:
    return segment.closed[arm_at(scores, place)] < 1


cdef Arm count_untried(ModelSegment segment, Scores scores) noexcept nogil:
    cdef Arm place, untried = 0
    for place in range(scores.size if segment.trial else 0):
        untried += scores.means[place] != DROPPED and is_untried(segment, scores, place)
    return untried


cdef Arm nth_remaining(ModelSegment segment, Scores scores, Arm n, bint untried) noexcept nogil:
    cdef Arm place
    for place in range(scores.size):
        if scores.means[place] != DROPPED and (not untried or is_untried(segment, scores, place)):
            if not n:
                return place
            n -= 1
    return scores.places[0]


cdef inline double share_of(ModelSegment segment, Scores scores, Arm place, double chance,
                            Arm untried) noexcept nogil:
    """A candidate's share of the traffic, given its chance under the rule alone."""
    cdef double trial = segment.trial if untried else 0
    cdef bint on_trial = trial > 0 and is_untried(segment, scores, place)
    return min(mixed(chance, segment.explore, trial, scores.remaining, untried, on_trial), 1.0)
