"""Finds the machine code of a user's index, so that it is called without Python."""

import ctypes
import sys
from _ctypes import FUNCFLAG_PYTHONAPI, CFuncPtr
from collections.abc import Callable
from functools import lru_cache
from math import nan
from reprlib import repr as brief
from typing import TYPE_CHECKING, Any

from satcore._core.rules.custom import CompiledIndex

if TYPE_CHECKING:
    from scipy import LowLevelCallable

_SIGNATURE = "float64(float64, float64, float64)"


def checked_index(index: object) -> object:
    """Give an index in its compiled form if it has one, and else as it is. Pickles name this."""
    given: Any = index
    if _is_numbas(index, "ccallback", "CFunc"):  # After an error, it gives 0.
        return CompiledIndex(_low_level(given.ctypes), index, original=index, failure=0)
    if _is_numbas(index, "dispatcher", "Dispatcher") and not given.targetoptions.get("forceobj"):
        return _from_jitted(given)
    if isinstance(index, CFuncPtr) and not _needs_python(index):
        return CompiledIndex(_low_level(index))
    if callable(index):
        return index
    from scipy import LowLevelCallable

    if not isinstance(index, LowLevelCallable):
        raise TypeError(
            "index must be a function of count, mean and t, or a scipy.LowLevelCallable, "
            f"not {brief(index)}"
        )
    return CompiledIndex(index)


def _is_numbas(index: object, module: str, kind: str) -> bool:
    """Test for one of numba's classes without importing it, as any instance has already done."""
    return isinstance(index, getattr(sys.modules.get(f"numba.core.{module}"), kind, ()))


def _needs_python(pointer: CFuncPtr) -> bool:
    """Tell whether a ctypes function is a callback, is checked by Python, or uses Python's API."""
    given: Any = pointer
    return bool(
        any(type(each).__name__ == "CThunkObject" for each in (given._objects or {}).values())
        or given.errcheck
        or given._flags_ & FUNCFLAG_PYTHONAPI
    )


def _low_level(pointer: CFuncPtr) -> "LowLevelCallable[Any, Any]":
    from scipy import LowLevelCallable

    types = [pointer.restype, *(pointer.argtypes or ())]
    if types != [ctypes.c_double] * 4:
        result, *arguments = (getattr(each, "__name__", "void") for each in types)
        raise ValueError(
            f"a compiled index must have the signature {_SIGNATURE}, which for ctypes is c_double "
            f"as the restype and the three argtypes, not {result}({', '.join(arguments)})"
        )
    if not pointer:
        raise ValueError("the compiled index is a null pointer")
    make: Callable[..., LowLevelCallable[Any, Any]] = LowLevelCallable
    return make(pointer)


@lru_cache(maxsize=32)  # Another process unpickles the index for each batch, but compiles it once.
def _from_jitted(index: Callable[[float, float, float], float]) -> CompiledIndex:
    import numba

    def guarded(count: float, mean: float, t: float) -> float:
        try:
            return index(count, mean, t)
        except Exception:
            return nan

    try:
        code = numba.cfunc(_SIGNATURE)(guarded)
    except numba.core.errors.NumbaError as error:
        message = f"numba cannot compile the index with the signature {_SIGNATURE}"
        raise TypeError(message) from error
    recipe = checked_index, (index,)
    return CompiledIndex(_low_level(code.ctypes), code, original=index, recipe=recipe)
