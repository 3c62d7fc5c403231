"""Imports, and Cython's cimports, point only to earlier layers. docs/architecture.md lists them."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ORDERS = {
    "satcore": "graph bandits contextual mdp bounds evaluation serving logs _papers cli",
    "satcore._core": "models simulation.run selection rules simulation contextual serving"
    " graphs mdp",
    "satcore.serving": "_stores _settings _ledger _census _board _meter _keyring _syncer _refresh"
    " _served_tests _served_models _lifecycle _worker"
    " _templates _recommender _experiments _metrics",
}


def imports(path):
    text = path.read_text(encoding="utf-8")
    for module, names in re.findall(r"^ *from (satcore[\w.]*) c?import (\([^)]*|.*)", text, re.M):
        yield from (f"{module}.{name}" for name in re.findall(r"\w+", names))


def layer(module, package):
    """Its place in the package's order, or None if it has none."""
    names = [f"{package}.{name}." for name in ORDERS[package].split()]
    return next((i for i, name in enumerate(names) if f"{module}.".startswith(name)), None)


def edges():
    for suffix in ("py", "pyx", "pxd"):
        for path in (ROOT / "satcore").rglob(f"*.{suffix}"):
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            yield from ((module, imported) for imported in imports(path))


@pytest.mark.parametrize("package", ORDERS)
def test_no_layer_imports_a_later_one(package):
    pairs = [(layer(a, package), layer(b, package), a, b) for a, b in edges()]
    pairs = [pair for pair in pairs if None not in pair]
    assert len(pairs) > 50
    assert [(a, b) for importer, imported, a, b in pairs if imported > importer] == []


def test_the_core_and_the_shared_modules_import_no_layer():
    base = [(a, b) for a, b in edges() if re.match(r"satcore\._[a-z]", a)]
    assert len(base) > 50
    assert [(a, b) for a, b in base if layer(b, "satcore") is not None] == []
