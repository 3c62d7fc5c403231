"""From a segment's statistics to the compiled object that serves it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from satcore import _checks as check
from satcore._core.selection.catalogue import Catalogue
from satcore._core.serving.desk import segment_name
from satcore._core.serving.segment import Segment
from satcore._core.statistics import Statistics
from satcore._core.stream import Stream
from satcore._resumable import rule_named
from satcore._state import Body
from satcore.bandits._policy import ArmT, Policy, labels_of
from satcore.bandits._status import intervals
from satcore.serving._book import OPEN, Book
from satcore.serving._listing import UNSYNCED, Listing
from satcore.serving._records import key_of
from satcore.serving._view import View

_RISK = 0.05  # of the lower bounds that lift a cap, as in status()
_STALE = 0.01  # the half-lives after which a segment is rebuilt for its decay alone


class _Basis(NamedTuple):
    listing_token: int | None
    book: Book
    time: int


class ServingRule:
    """The template's rule, with the Recommender's options for it."""

    def __init__(
        self, policy: Policy[ArmT], thresholds: object, explore: float, trial: float, stream: Stream
    ) -> None:
        self.name, self._make_kernel = policy._rule.name, policy._rule
        self.bernoulli = policy._rule.bernoulli
        options = policy._rule.options
        self.options = {name: value for name, value in options.items() if not callable(value)}
        self.thresholds = self._read_thresholds({} if thresholds is None else thresholds)
        self._explore = check.real("explore", explore, 0, 1)
        self._trial = check.real("trial", trial, 0, 1)
        if self._explore + self._trial > 1:
            raise ValueError(f"explore and trial, {explore} and {trial}, add up to more than 1")
        self._stream = stream
        self._arm_type = str if isinstance(policy.arms[0], str) else int
        self._labels: dict[int | str, int | str] = {}  # arms given as members of a subclass
        self._catalogue: tuple[Listing, Catalogue] | None = None

    def policy(self, arms: object, **changes: object) -> Policy[int | str]:
        """A fresh one, whose constructor checks the arms and the changed options."""
        constructor: Callable[..., Policy[int | str]] = rule_named(Policy, self.name)
        return constructor(arms, **{**self._make_kernel.options, **changes})

    def _read_thresholds(self, thresholds: object) -> dict[str, float]:
        if not isinstance(thresholds, Mapping):
            raise TypeError(f"thresholds must map segments to numbers, not {thresholds!r}")
        if thresholds and "threshold" not in self.options:
            raise ValueError(f"thresholds were given, but {self.name} has no threshold")
        checked = {}
        for segment, threshold in thresholds.items():
            try:
                options = self.policy(1, threshold=threshold)._rule.options
            except (TypeError, ValueError) as error:
                raise type(error)(f"segment {segment!r}: {error}") from None
            checked[segment_name(segment)] = options["threshold"]
        return checked

    def plain_arms(self, arms: object) -> list[int | str]:
        """As exact ints or strs, of the template's type."""
        labels = labels_of(arms)
        plain = [str.__str__(arm) if isinstance(arm, str) else int.__int__(arm) for arm in labels]
        for arm, label in zip(plain, labels, strict=True):
            if type(arm) is not self._arm_type:
                raise TypeError(
                    f"the arms are of type {self._arm_type.__name__}, but {arm!r} is not"
                )
            if type(label) is not self._arm_type:
                self._labels[arm] = label
        return plain

    def listing(self, arms: object) -> Listing:
        if not (plain := self.plain_arms(arms)):
            raise ValueError("a catalogue needs at least one arm, but arms is empty")
        Catalogue(plain)  # refuses a repeat
        return Listing.first(plain)

    def labels(self, listing: Listing) -> tuple[int | str, ...]:
        if not self._labels:
            return listing.arms
        return tuple(self._labels.get(arm, arm) for arm in listing.arms)

    def is_current(self, segment: Segment, view: View, name: str) -> bool:
        basis, half_life = segment.basis, view.settings.half_life
        return (
            isinstance(basis, _Basis)
            and basis.listing_token == view.listing_token
            and basis.book is view.book(name)
            and (half_life is None or abs(view.time - basis.time) < _STALE * half_life)
        )

    def segment(self, view: View, name: str) -> Segment:
        listing, book, options = view.listing, view.book(name), view.settings.options_of(name)
        cached = self._catalogue
        if cached is None or cached[0] is not listing:
            cached = self._catalogue = listing, listing.catalogue(self._labels)
        sheet, kernel = (
            view.sheet(book),
            self._make_kernel.kernel_type(**{**self._make_kernel.options, **options}),
        )
        tallies = sheet.tallies(self.bernoulli)[:-1]
        room = np.maximum(tallies[:, 0], 1) - sheet.figures[OPEN, :-1]
        room[_proven(tallies, book.unit_rewards, options)] = np.inf
        return Segment(
            key_of(name),
            UNSYNCED if view.listing_token is None else listing.revision,
            _Basis(view.listing_token, book, view.time),
            cached[1],
            listing.keys,
            kernel,
            Statistics(tallies, float(tallies[:, 0].sum()), book.unit_rewards, kernel.extras()),
            room,
            self._explore,
            self._trial,
            self._stream,
        )


def _proven(tallies: NDArray[np.float64], unit_rewards: bool, options: Body) -> NDArray[np.intp]:
    """The arms whose lower bound reaches the threshold."""
    if "threshold" not in options:
        return np.zeros(0, np.intp)
    counts, sums = tallies.T
    hopeful = np.flatnonzero((counts >= 1) & (sums >= options["threshold"] * counts))
    lower = intervals(tallies[hopeful], unit_rewards, options, _RISK / len(tallies))[0]
    proven: NDArray[np.intp] = hopeful[lower >= options["threshold"]]
    return proven
