"""The public API, its help and its manual. stored/api.txt shows a reviewer what a change does."""

import dataclasses
import doctest
import importlib
import inspect
import pkgutil
import re
import shutil
from pathlib import Path

import pytest
import typer.main

import satcore
from satcore.cli._app import app
from support import STORED, data_file, run_python

MODULES = [module.name for module in pkgutil.walk_packages(satcore.__path__, "satcore.")]
PUBLIC_MODULES = ["satcore", *(name for name in MODULES if "._" not in name)]
ROOT = Path(__file__).parents[1]
HINT = "run: make reference"


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))


def exported():
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def describe(name, value):
    if not inspect.isclass(value):
        yield name + signature(value)
    elif issubclass(value, Exception):
        yield f"{name} is a {value.__base__.__name__}"
    elif dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        yield f"{name} has {', '.join(fields)}"
    else:
        yield name + signature(value.__init__)
    if inspect.isclass(value):
        public = [each for _, each in exported()]
        public_bases = [
            base for base in value.__mro__[1:] if base in public or "satcore" not in base.__module__
        ]
        for member in dir(value):
            if not (member.startswith("_") or any(hasattr(base, member) for base in public_bases)):
                found = getattr(value, member)
                yield f"{name}.{member}" + (signature(found) if callable(found) else "")


def public_api():
    described = set()
    for path, value in exported():
        yield from [path] if value in described else describe(path, value)
        described.add(value)
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            yield f"$ satcore {name} {option.opts[0]} = {option.default}"


def test_the_list_of_the_public_api_is_current():
    assert sorted(public_api()) == (STORED / "api.txt").read_text().splitlines(), HINT


def public_members():
    for path, value in exported():
        yield path, value
        for name in dir(value) if inspect.isclass(value) else ():
            owner = next((base for base in value.__mro__ if name in vars(base)), object)
            member = getattr(value, name, None)
            is_code = callable(member) or isinstance(member, property)
            if name[0] != "_" and owner.__module__.startswith("satcore") and is_code:
                yield f"{path}.{name}", member


def test_help_shows_a_signature_and_a_docstring():
    for path, member in public_members():
        assert member.__doc__, path
        if not isinstance(member, property | type):
            assert "*" not in signature(member).replace("*,", ""), path


def test_no_public_annotation_says_any():
    members = [getattr(member, "fget", member) for _, member in public_members()]
    members += [member.__init__ for member in members if inspect.isclass(member)]
    found = [each for member in members for each in getattr(member, "__annotations__", {}).items()]
    assert len(found) > 300
    for name, annotation in found:
        # NumPy itself spells "any shape" and "array-like" with Any.
        text = (
            str(annotation).replace("tuple[typing.Any, ...]", "").replace("ndarray[typing.Any", "")
        )
        assert "Any" not in text or "_SupportsArray" in text or "_Buffer" in text, (name, text)


def test_importing_loads_no_scipy_and_no_extra():
    loaded = run_python("import sys, satcore, satcore.logs; print(*sys.modules)").split()
    assert "satcore.logs" in loaded
    assert not {"scipy", "matplotlib", "duckdb", "typer", "rich"} & set(loaded)


def test_importing_leaves_the_verdict_and_slow_modules_for_their_first_use():
    code = (
        "import sys, numpy; old = set(sys.modules); import satcore; print(*set(sys.modules) - old)"
    )
    loaded = set(run_python(code).split())
    assert "satcore.bandits" in loaded
    assert not {"satcore.bandits._verdict", "logging", "statistics", "decimal", "html"} & loaded


def test_a_router_loads_in_a_process_that_has_not_named_its_class(tmp_path):
    satcore.Cheapest({"a": 1, "b": 2}, 0.5).save(path := tmp_path / "router.json")
    assert run_python(f"import satcore; print(*satcore.load({str(path)!r}).arms)").strip() == "a b"
    for module in ("serving", "logs", "evaluation"):
        code = f"import sys, satcore.{module}; print(*sys.modules)"
        assert "satcore.bandits._cheapest" in run_python(code).split()


def test_the_examples_in_docstrings():
    outcomes = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(outcome.attempted for outcome in outcomes) > 20
    assert not any(outcome.failed for outcome in outcomes)


def test_the_reference_is_current():
    code = (
        f"import runpy; runpy.run_path({str(ROOT / 'docs/write_reference.py')!r}, None, '__main__')"
    )
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert run_python(code) == page, HINT


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.integration
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
        if python_blocks(page)
    ],
    ids=lambda page: page.name,
)
def test_the_examples_in_the_manual_run(page, tmp_path):
    for name in ("upworthy/tests.csv", "obd/men_bts.csv", "obd/men_random.csv"):
        if f'"{Path(name).name}"' in page.read_text(encoding="utf-8"):
            shutil.copy(data_file(name), tmp_path)
    code = [f"import os; os.chdir({str(tmp_path)!r})", *python_blocks(page), "print('finished')"]
    assert run_python("\n".join(code)).endswith("finished\n")


def anchors_of(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_in_the_manual_leads_somewhere():
    links, broken = 0, []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")):
        text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            target, links = page.parent / path if path else page, links + 1
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert links > 100
    assert not broken, "\n".join(broken)


if __name__ == "__main__":
    print(*sorted(public_api()), sep="\n")
