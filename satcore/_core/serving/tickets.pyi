from typing import Self, final

import numpy as np

DECISION_ID: np.dtype[np.void]
NUMBER_BITS: int
GIVEN: int
STORED: int
PROVISIONAL: int
PRIVATE: int

def key_of(name: int | str) -> int: ...

@final
class Signer:
    def __new__(cls, name: bytes) -> Self: ...
    def use(self, secrets: list[bytes], source: int, unsigned_until: int) -> None: ...
