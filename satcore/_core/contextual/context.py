"""The forms in which a caller may give one context."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Context: TypeAlias = Mapping[str, object] | Sequence[object] | NDArray[np.generic]
