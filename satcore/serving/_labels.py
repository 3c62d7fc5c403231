"""The caller's arms, which may be members of an enum, and the plain ones that are stored."""

import numpy as np

from satcore._core.selection.catalogue import Catalogue
from satcore._core.serving.arms import ArmIndex
from satcore.bandits._policy import labels_of
from satcore.serving._ledger.catalogue import CatalogueVersion


class Labels:
    def __init__(self, example: int | str) -> None:
        self._type = str if isinstance(example, str) else int
        self._labels: dict[int | str, int | str] = {}  # the arms given as members of a subclass

    def plain(self, arms: object) -> list[int | str]:
        """Give arms as exact ints or strs, and remember how they were given."""
        labels = labels_of(arms)
        plain = [str.__str__(arm) if isinstance(arm, str) else int.__int__(arm) for arm in labels]
        for arm, label in zip(plain, labels, strict=True):
            if type(arm) is not self._type:
                raise TypeError(f"the arms are of type {self._type.__name__}, but {arm!r} is not")
            if type(label) is not self._type:
                self._labels[arm] = label
        return plain

    def catalogue(self, arms: object) -> list[int | str]:
        """The same for a whole catalogue, which may be neither empty nor repeat an arm."""
        if not (plain := self.plain(arms)):
            raise ValueError("a catalogue needs at least one arm, but arms is empty")
        Catalogue(plain)
        return plain

    def as_given(self, arms: tuple[int | str, ...]) -> tuple[int | str, ...]:
        if not self._labels:
            return arms
        return tuple(self._labels.get(arm, arm) for arm in arms)

    def index(self, catalogue: CatalogueVersion, revision: int) -> ArmIndex:
        """Index a catalogue for requests, whose tickets will carry that revision."""
        labels = self.as_given(catalogue.arms)
        ids = np.ascontiguousarray(catalogue.records["id"][catalogue.by_key])
        in_order = [labels[place] for place in catalogue.by_key.tolist()]
        return ArmIndex(in_order, catalogue.sorted_keys, ids, revision)
