"""Prints reference.md: the signature and docstring of every public name, and the commands' help."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Callable, Iterator

import typer

import satcore
from satcore.cli._app import app

MODULES = (
    "satcore",
    *(f"satcore.{name}" for name in ("contextual", "serving", "logs", "mdp", "bounds")),
)


def call(name: str, function: Callable[..., object]) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}".replace("=Ellipsis", "=...")


def markdown(thing: object) -> str:
    """Turns sections of names into lists, and examples into blocks."""
    paragraphs = inspect.cleandoc(thing.__doc__ or "").split("\n\n")
    for i, text in enumerate(paragraphs):
        if text.startswith(">>>"):
            paragraphs[i] = f"```pycon\n{text}\n```"
        elif text.startswith(("Args:", "Attributes:")):
            items = re.sub(r"\n {4}(\w[\w, ]*):", r"\n- `\1`:", text[text.index("\n") :])
            paragraphs[i] = re.sub(r"\n {5,}", " ", items).strip()
    return "\n\n".join(paragraphs)


def members(cls: type, public: list[object]) -> Iterator[tuple[str, object]]:
    """Less those that a public base documents."""
    inherited = [
        base for base in cls.__mro__[1:] if base in public or "satcore" not in base.__module__
    ]
    for name in dir(cls):
        member = getattr(cls, name, None)
        if name[0] != "_" and not any(hasattr(base, name) for base in inherited):
            if isinstance(member, property):
                yield name, member
            elif callable(member):
                yield call(name, member), member


def commands() -> Iterator[str]:
    """Give the help of each command, with its options as a list."""
    group = typer.main.get_group(app)
    yield "## Commands"
    yield inspect.cleandoc(group.help or "")
    for name, command in group.commands.items():
        yield f"### satcore {name}"
        yield inspect.cleandoc(command.help or "")
        records = [each.get_help_record(typer.Context(command)) for each in command.params]
        yield "\n".join(f"- `{usage}`: {words}" for usage, words in filter(None, records))


def sections() -> Iterator[str]:
    yield "# Reference"
    yield (
        "This page lists every public name, and then [every command](#commands). "
        "`make reference` writes it from the docstrings."
    )
    for module in map(importlib.import_module, MODULES):
        yield f"## {module.__name__}"
        public = {name: getattr(module, name) for name in sorted(module.__all__)}
        bases = [*public.values(), satcore.Status]
        if module.__name__ == "satcore.contextual":  # Most of its names are in satcore too.
            public = {
                name: it for name, it in public.items() if getattr(satcore, name, 0) is not it
            }
        for name, thing in public.items():
            yield f"### {name}"
            if not inspect.isclass(thing):
                yield f"`{call(name, thing)}`"
            elif not (dataclasses.is_dataclass(thing) or issubclass(thing, Exception)):
                yield f"`{call(name, thing.__init__)}`"
            yield markdown(thing)
            for title, member in members(thing, bases) if inspect.isclass(thing) else ():
                yield f"**`{name}.{title}`**: {markdown(member)}"
    yield from commands()


if __name__ == "__main__":
    print("\n\n".join(sections()))
