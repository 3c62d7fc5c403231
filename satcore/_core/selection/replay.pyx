"""A policy's pass over logged rows, of which it sees those whose arm it chooses."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t

cimport cython

from satcore._core.models.reward_model cimport require_reward
from satcore._core.selection.choice cimport CHOICE_EFFORT, EFFORT_BUDGET
from satcore._core.selection.kernel cimport Kernel
from satcore._core.selection.policy cimport (
    PolicyCore,
    enter_context,
    make_ready,
    observe,
    require_started,
)
from satcore._core.structures cimport Arm, unlikely


def replay_rows(PolicyCore policy not None, const int32_t[::1] arms not None,
                const double[::1] rewards not None, unsigned char[::1] matched not None,
                const double[:, ::1] inputs=None):
    """`arms` are the policy's positions, or -1. `inputs` are the contexts of a rule with costs."""
    cdef Py_ssize_t row = 0, rows = min(arms.shape[0], rewards.shape[0], matched.shape[0])
    cdef Kernel kernel
    cdef Arm arm
    require_started(policy)
    if inputs is not None and (
        policy.kernel.metrics is None or inputs.shape[1] != policy.kernel.metrics.width
        or inputs.shape[0] < rows
    ):
        raise ValueError("the rule does not fit the contexts")
    while row < rows:
        PyErr_CheckSignals()
        with cython.critical_section(policy):
            make_ready(policy)
            kernel = policy.kernel
            kernel.query.effort = 0
            while row < rows and kernel.query.effort < EFFORT_BUDGET and not kernel.needs_prepare:
                kernel.query.effort += CHOICE_EFFORT
                enter_context(policy, NULL if inputs is None else &inputs[row, 0])
                arm = kernel.choose()
                if unlikely(arm == arms[row]):
                    require_reward(&kernel.model, rewards[row])
                    observe(policy, arm, rewards[row])
                    matched[row] = True
                row += 1
