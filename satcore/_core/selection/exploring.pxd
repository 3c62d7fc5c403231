from satcore._core.structures cimport Arm


cdef inline double mixed(double chance, double explore, double trial, Arm eligible, Arm untried,
                         bint is_untried) noexcept nogil:
    """Add the shares of `explore` and `trial` to an arm's chance under its rule.

    `trial` is 0 if no arm is untried.
    """
    chance = chance * (1 - (explore + trial)) + explore / eligible
    return chance + trial / untried if is_untried else chance
