"""What policies and learners share: a rule with options, and the ways to save and copy it."""

import copyreg
import os
from collections.abc import Mapping
from typing import ClassVar, TypeVar

from satcore import _state
from satcore._seeding import Role, Seed, private_stream
from satcore._state import Body, FilePath, StateError


class Resumable:
    _KIND: ClassVar[str]

    def _describe(self) -> Body:
        raise NotImplementedError

    def _resume(self, body: Body) -> None:
        """Takes the place of __init__."""
        raise NotImplementedError

    def save(self, path: FilePath) -> None:
        """Write the options and all that was learned to a JSON file, which `load` can resume.

        The file is replaced atomically. Windows cannot replace a file that is open, so there `save`
        and `load` retry for five seconds. They then raise `PermissionError`, and the old file is
        intact.

        A subclass is saved as the built-in class that it extends, but is pickled as itself. A
        policy that holds a function, such as an `IndexPolicy`, can be pickled but not saved.
        """
        body = self._describe()
        for name, value in body["options"].items():
            if callable(value):
                raise ValueError(
                    f"a {self._KIND} with a callable {name} cannot be saved: pickle it"
                )
        _state.write(path, self._KIND, body)

    def __reduce__(self) -> tuple[object, ...]:
        attributes = {name: value for name, value in vars(self).items() if name != "_rule"}
        state = _state.wrap(self._KIND, self._describe()), attributes
        return vars(copyreg)["__newobj__"], (type(self),), state

    def __setstate__(self, state: tuple[object, dict[str, object]]) -> None:
        with _state.loading(f"the pickled {self._KIND}"):
            envelope, attributes = state
            self._resume(_state.unwrap(self._KIND, envelope))
        vars(self).update(attributes)


BaseT = TypeVar("BaseT", bound=Resumable)


_registry: dict[str, type[Resumable]] = {}


def register(rule: type[BaseT]) -> type[BaseT]:
    """Enter one of satcore's own policies or learners in the registry, under its class's name.

    Saved files, stores and commands know a rule by that name.
    """
    _registry[rule.__name__] = rule
    return rule


def own_rules(base: type[BaseT]) -> dict[str, type[BaseT]]:
    """The registered rules that extend a base, by name."""
    return {name: rule for name, rule in _registry.items() if issubclass(rule, base)}


def rule_name(base: type[Resumable], instance: object) -> str:
    """The name of the registered rule that an instance's class is or extends."""
    return next(name for name, rule in own_rules(base).items() if isinstance(instance, rule))


def rule_named(base: type[BaseT], name: str) -> type[BaseT]:
    if name not in own_rules(base):
        raise StateError(f"its rule, {name!r}, is unknown: a newer satcore may have saved it")
    return own_rules(base)[name]


def load_as(base: type[BaseT], path: FilePath, seed: Seed) -> BaseT:
    """Read a saved policy or learner. A seed replaces its random stream."""
    changes = {} if seed is None else {"stream": private_stream(seed, Role.POLICY).state()}
    with _state.loading(repr(os.fspath(path))):
        body = {**_state.read(path, base._KIND), **changes}
        rule = rule_named(base, body["rule"])
        instance = rule.__new__(rule)
        instance._resume(body)
    return instance


def call_text(instance: object, size: str, options: Mapping[str, object]) -> str:
    keywords = (f"{name}={value!r}" for name, value in options.items())
    return f"{type(instance).__name__}({', '.join([size, *keywords])})"
