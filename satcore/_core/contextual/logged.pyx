"""A model's passes over logged rows. No other thread may use the model meanwhile.

`arms` has each row's arm as a position in the model, or -1 for an arm that it lacks.
"""

import numpy as np

from satcore._core.contextual.solving import solve

from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy, memset

from satcore._core.contextual.chances cimport FINE
from satcore._core.contextual.learning cimport learn
from satcore._core.contextual.model cimport INPUT_ROOM, Model, require_arm
from satcore._core.contextual.rule cimport Rule, choose, list_chances, rule_of
from satcore._core.contextual.scores cimport Scores, reward_of
from satcore._core.contextual.solving cimport is_solved
from satcore._core.stream cimport Stream, follow_forks
from satcore._core.structures cimport Arm


cdef Scores scores_for(Model model, const double[:, ::1] inputs, Py_ssize_t rows, bint pairs):
    if inputs.shape[0] != rows or inputs.shape[1] != model.shape.input or not model.size or (
        model.shape.pair and not pairs
    ):
        raise ValueError("the rows do not fit the model")
    cdef Scores scores = Scores()
    scores.reserve(model, model.size)
    solve(model)
    return scores


cdef inline int read_context(double* context, const double* input, Model model) except -1:
    memcpy(context, input, model.shape.context * sizeof(double))
    memset(context + model.shape.context, 0, 4 * sizeof(double))
    return PyErr_CheckSignals()


def replay_rows(Model model not None, terms, Stream stream not None,
                const double[:, ::1] inputs not None, const Arm[::1] arms not None,
                const double[::1] rewards not None):
    """Choose at each row, and learn if the row shows that arm. Tell which rows did."""
    cdef Py_ssize_t row, rows = min(arms.shape[0], rewards.shape[0])
    cdef Scores scores = scores_for(model, inputs, rows, False)
    cdef Rule rule = rule_of(model, terms)
    cdef double context[INPUT_ROOM]
    matched = np.zeros(rows, np.uint8)
    cdef unsigned char[::1] marks = matched
    follow_forks(stream)
    for row in range(rows):
        read_context(context, &inputs[row, 0], model)
        scores.open(model, context, NULL, model.size, NULL)
        if choose(scores, rule, stream.rng) == arms[row]:
            learn(model, arms[row], context, rewards[row], 1)
            marks[row] = True
            if not is_solved(model):
                solve(model)
    return matched


def judge_rows(Model model not None, terms, const double[:, ::1] inputs not None,
               const Arm[::1] arms not None, Model judge):
    """Give the rule's chance of each row's arm, and each arm's chances summed over the rows.

    With a `judge`, a model of the rewards of the same arms, it also gives what that predicts for
    each row's arm, and for the rule. Otherwise those two are 0.
    """
    cdef Py_ssize_t row, rows = arms.shape[0]
    cdef Scores scores = scores_for(model, inputs, rows, False), predicted = None
    if judge is not None:
        predicted = scores_for(judge, inputs, rows, False)
        if judge.size != model.size:
            raise ValueError("the models do not fit")
    cdef Rule rule = rule_of(model, terms)
    cdef double context[INPUT_ROOM]
    cdef Arm i, arm
    by_row, by_arm = np.zeros((3, rows)), np.zeros(model.size)
    cdef double[:, ::1] found = by_row
    cdef double[::1] shares = by_arm
    for row in range(rows):
        read_context(context, &inputs[row, 0], model)
        scores.open(model, context, NULL, model.size, NULL)
        list_chances(scores, rule, FINE)
        if judge is not None:
            predicted.open(judge, context, NULL, judge.size, NULL)
            if 0 <= arms[row] < judge.size:
                found[1, row] = reward_of(predicted, predicted.means[arms[row]])
        for i in range(scores.choices):
            arm = scores.places[i]
            shares[arm] += scores.chances[i]
            if arm == arms[row]:
                found[0, row] = scores.chances[i]
            if judge is not None:
                found[2, row] += scores.chances[i] * reward_of(predicted, predicted.means[arm])
    return by_row[0], by_arm, by_row[1], by_row[2]


def predict_rows(Model model not None, const double[:, ::1] inputs not None,
                 const Arm[::1] arms not None):
    """Give the mean reward that the model predicts for each row's own arm and pair."""
    cdef Py_ssize_t row
    cdef Scores scores = scores_for(model, inputs, arms.shape[0], True)
    cdef double context[INPUT_ROOM]
    means = np.empty(arms.shape[0])
    cdef double[::1] found = means
    scores.pair_rows[0], scores.ignores_values = 0, True
    for row in range(arms.shape[0]):
        require_arm(model, arms[row])
        read_context(context, &inputs[row, 0], model)
        scores.open(model, context, &arms[row], 1, &inputs[row, 0] + model.shape.context)
        found[row] = reward_of(scores, scores.means[0])
    return means
