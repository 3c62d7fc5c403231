from typing import Self, final

import numpy as np

DECISION_ID: np.dtype[np.void]
NUMBER_BITS: int

def key_of(name: int | str) -> int: ...

@final
class Signer:
    def __new__(cls, secrets: list[bytes], name: bytes) -> Self: ...
