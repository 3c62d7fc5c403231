"""The policy whose index is the user's own."""

from collections.abc import Callable
from typing import TYPE_CHECKING, SupportsFloat

from satcore._core.rules.custom import CustomIndexKernel
from satcore._resumable import register
from satcore._seeding import Seed
from satcore.bandits._compiled import checked_index
from satcore.bandits._policy import Arms, ArmT, Policy

if TYPE_CHECKING:
    from scipy import LowLevelCallable


@register
class IndexPolicy(Policy[ArmT]):
    """Tries each arm once, and then plays the largest of your own index. Ties are drawn uniformly.

    It has every member of a policy, and a Recommender can serve it, but it cannot be saved. It can
    be pickled if its index is a Python function that pickles, or comes from `numba.njit`. Each
    choice computes the index of every arm.

    Args:
        index: A function of an arm's count, its mean and t, which is 1 more than the sum of all
            counts. It must depend on nothing else, and must not call the policy. It may give
            infinity. A function from `numba.njit` runs in compiled code, and in an `Evaluator`
            without the GIL. So does a `numba.cfunc`, a ctypes function or a
            `scipy.LowLevelCallable` with the signature `double (double, double, double)`.

    If the index raises or gives NaN, the choice stops with an error that names the arguments. A
    `cfunc` cannot raise: numba prints the error and gives 0. satcore repeats the first such calls
    in Python to find the error, but later ones ever more rarely. So prefer `njit` for an index that
    may fail.

    >>> from math import log, sqrt
    >>> policy = IndexPolicy(["a", "b"], lambda n, mean, t: mean + sqrt(2 * log(t) / n))
    >>> policy.update_totals(["a", "b"], counts=[100, 4], sums=[60, 2])
    >>> policy.select()
    'b'
    """

    _SATISFICES = False
    _HAS_DEFAULTS = False

    def __init__(
        self,
        arms: Arms[ArmT],
        index: "Callable[[float, float, float], SupportsFloat] | LowLevelCallable",
        *,
        seed: Seed = None,
    ) -> None:
        self._set_up(CustomIndexKernel, arms, seed, index=checked_index(index))
