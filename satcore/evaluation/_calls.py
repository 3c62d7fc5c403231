"""Finds how a user's own policy takes a context, from the parameters of its select and update."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from inspect import Parameter, signature
from types import MethodType
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from satcore.contextual import ContextualPolicy

# Where a method takes the context: at that position, by keyword, or not at all.
Place: TypeAlias = int | Literal["keyword"] | None
Call: TypeAlias = Callable[..., Any]

_POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
_NAMES_OF_AN_ARM = "arm", "action"


class HasCalls(Protocol):
    """A policy of any kind."""

    @property
    def select(self) -> Call: ...
    @property
    def update(self) -> Call: ...


class _Form(NamedTuple):
    """What a method's parameters say of a context."""

    place: Place = None
    is_required: bool = False
    has_room: bool = False  # It could take one first, and is given one if the other method is.


def with_contexts(player: HasCalls) -> tuple[Call, Call] | None:
    """Give `select(context)` and `update(context, arm, reward)`, or None if it takes no context."""
    if isinstance(player, ContextualPolicy):
        return player.select, player.update
    forms = _forms(player)
    if all(form.place is None for form in forms):
        return None
    select, update = (0 if form.has_room else form.place for form in forms)
    return _placing(player.select, select), _placing(player.update, update)


def requires_context(player: HasCalls) -> bool:
    """Tell whether a user's own policy cannot be called without a context."""
    return any(form.is_required for form in _forms(player))


def _placing(method: Call, place: Place) -> Call:
    if place == 0:
        return method
    if place is None:
        return lambda context, *others: method(*others)
    if place == "keyword":
        return lambda context, *others: method(*others, context=context)
    return lambda context, *others: method(*others[:place], context, *others[place:])


def _forms(player: HasCalls) -> tuple[_Form, _Form]:
    return _form_of(player.select, 0), _form_of(player.update, 2)


def _form_of(method: Call, others: int) -> _Form:
    """Read a method that takes `others` arguments besides any context."""
    if isinstance(method, MethodType):
        return _form_in_class(method.__func__, others)
    return _read(method, others)


@lru_cache(maxsize=64)
def _form_in_class(function: Call, others: int) -> _Form:
    """Read a class's method only once, since that takes as long as a short run."""
    return _read(partial(function, None), others)


def _read(method: Call, others: int) -> _Form:
    try:
        parameters = list(signature(method).parameters.values())
    except (TypeError, ValueError):  # Compiled code may not state its parameters.
        return _Form(has_room=True)
    positional = [each for each in parameters if each.kind in _POSITIONAL]
    names = [each.name for each in positional]
    if "reward" in names and set(names[names.index("reward") :]) & set(_NAMES_OF_AN_ARM):
        raise TypeError(
            f"a policy's update takes the arm before the reward, not update({', '.join(names)})"
        )
    for each in parameters:
        if each.name == "context" and each.kind in (*_POSITIONAL, Parameter.KEYWORD_ONLY):
            early = positional[: others + 1]
            return _Form(early.index(each) if each in early else "keyword", _is_required(each))
    starts_with_arm = bool(others and positional) and positional[0].name in _NAMES_OF_AN_ARM
    if sum(map(_is_required, positional)) > others:
        if starts_with_arm:
            raise TypeError(_unclear(positional))
        return _Form(0, True)
    is_open = any(each.kind is Parameter.VAR_POSITIONAL for each in parameters)
    # Any optional parameter of update would follow the arm and the reward, and not lead them.
    return _Form(has_room=(is_open and not positional) or (not others and bool(positional)))


def _is_required(parameter: Parameter) -> bool:
    return parameter.default is Parameter.empty


def _unclear(positional: Sequence[Parameter]) -> str:
    return (
        "a policy needs update(arm, reward) or update(context, arm, reward), but this one has "
        f"update({', '.join(each.name for each in positional)}): if one of those is the context, "
        "put it first or call it context"
    )
