# How an action compares with a policy that has been evaluated.

from libc.math cimport INFINITY, fabs

from satcore._core.mdp.chain cimport Chain, FineGain, rebase
from satcore._core.mdp.model cimport Model
from satcore._core.workspace cimport Index


ctypedef struct Merit:  # of an action, against its state's gain and bias
    double drift        # the change of gain that it leads to, or 0 if that is within rounding
    double advantage
    double noise        # an advantage up to this may be rounding


cdef inline double tolerance() noexcept nogil:
    return 1e-12


cdef inline Merit merit_of(Chain chain, Model model, Index state, Index action) noexcept nogil:
    """Differences come before products, so that a tiny probability still counts."""
    cdef FineGain other, own = chain.fine_gain[state]
    cdef const double* bias = chain.bias
    cdef Index entry, target, pair = state * model.actions + action
    cdef double chance, rise, doubt, drift = 0, drift_doubt = 0
    cdef double size = max(chain.scale, fabs(model.rewards[pair]))
    cdef double advantage = model.rewards[pair] - chain.gain[state]
    for entry in range(model.rows.offsets[pair], model.rows.offsets[pair + 1]):
        target, chance = model.rows.targets[entry], model.rows.weights[entry]
        other = rebase(chain.fine_gain[target], own.anchor, chain.scale)
        rise, doubt = other.offset - own.offset, tolerance() * max(other.spread, own.spread)
        if fabs(rise) > doubt:
            drift += chance * rise
            drift_doubt += chance * doubt
        if target != state:
            advantage += chance * (bias[target] - bias[state])
            size += chance * (fabs(bias[target]) + fabs(bias[state])) / 16
    if fabs(drift) <= drift_doubt:
        drift = 0
    return Merit(drift, advantage, tolerance() * size)


cdef inline bint is_as_good(Merit merit) noexcept nogil:
    """Tell whether an action keeps both the gain and the bias of an optimal policy."""
    return merit.drift == 0 and merit.advantage >= -10 * merit.noise > -INFINITY
