"""From a user's seed to independent streams."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from satcore._core.stream import Stream

if TYPE_CHECKING:
    from numpy.random import BitGenerator, Generator, SeedSequence
    from numpy.typing import NDArray

    Seed: TypeAlias = (
        int
        | np.integer
        | Sequence[int]
        | NDArray[np.integer]
        | SeedSequence
        | BitGenerator
        | Generator
        | None
    )
else:  # naming its classes would import numpy.random, which takes a third as long as NumPy itself
    Seed = TypeVar("Seed")


class Role(IntEnum):
    """Keeps a policy and an environment that were given one seed from drawing the same numbers."""

    POLICY = 0
    ENVIRONMENT = 1


def entropy_from(seed: Seed) -> int:
    try:
        generator = np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"seed must be one that numpy.random.default_rng takes: {error}"
        ) from None
    return int.from_bytes(generator.bytes(16), "little")


def private_stream(seed: Seed, role: Role) -> Stream:
    return Stream(np.random.SeedSequence(entropy_from(seed), spawn_key=(role,)), seed is not None)


def seed_of_run(entropy: int, role: Role, run: int) -> "SeedSequence":
    return np.random.SeedSequence(entropy, spawn_key=(role, run))


def stream_of_run(entropy: int, role: Role, run: int) -> Stream:
    return Stream(seed_of_run(entropy, role, run), True)


def generator_of_run(entropy: int, role: Role, run: int) -> "Generator":
    return np.random.default_rng(seed_of_run(entropy, role, run))
