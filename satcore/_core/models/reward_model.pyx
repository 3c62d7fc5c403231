"""Reads what a rule's options assume of its rewards. reward_model.pxd has the arithmetic."""

from satcore._core.models.family import BetaFamily

from satcore._core.values cimport LARGEST_REWARD, check_reward, refuse_revenue

ANY_REWARDS = RewardModel(
    False, True, False, -LARGEST_REWARD, LARGEST_REWARD, 1, Belief(1, 1), 1, Pool(0, 1, 1, 1)
)


cdef RewardModel model_of(object options) except *:
    """This is the only place in the compiled code that knows the families by name."""
    cdef RewardModel model = ANY_REWARDS
    family = options.get("family")
    if family == "bernoulli":
        model.is_rate, model.is_normal, model.least, model.most = True, False, 0, 1
    elif family == "revenue":
        model.has_amounts, model.is_normal, model.least = True, False, 0
    model.sign = -1 if options.get("lower_is_better") else 1
    model.prior.first, model.prior.second = options.get("prior", (1, 1))
    model.scale = options.get("scale", 1)
    return model


cdef Family family_of(const RewardModel* model, bint precise):
    """Make what computes the distribution functions of a model's beliefs."""
    cdef Family family = Family() if model.is_normal else BetaFamily(precise)
    family.untried = belief(model, Tally(0, 0), 0)
    return family


cdef int refuse(const RewardModel* model, double reward) except -1:
    """Raise the error for a reward that lies outside the model's range."""
    check_reward(reward, model.is_rate)
    return refuse_revenue(reward)
