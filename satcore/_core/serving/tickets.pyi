from typing import Self, final

import numpy as np

STAMP: np.dtype[np.void]
NUMBER_BITS: int

@final
class Signer:
    def __new__(cls, secrets: list[bytes], name: bytes) -> Self: ...
