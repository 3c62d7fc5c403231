import os
import random
import sys

import pytest
from hypothesis import settings
from numpy.random import bit_generator

os.environ["MPLBACKEND"] = "agg"
pytest.register_assert_rewrite("support", "support_serving", "support_stored", "reference", "twins")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# NumPy takes its entropy from this generator, which each test and fixture seeds with its own name.
# So a test that gives no seed has the same result in every run. A fork still gets fresh entropy.
ENTROPY = random.Random(0)
assert callable(bit_generator.randbits)
bit_generator.randbits = ENTROPY.getrandbits
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ENTROPY.seed)

# The tests of the compiled core, which need only the group core-test, and no server.
CORE = (
    "bandits",
    "test_models",
    "test_members",
    "test_rules",
    "mdp",
    "safety",
    "test_evaluator",
    "test_own_parts",
    "test_leaps",
    "test_contextual_runs",
    "test_costs",
    "test_mdp_evaluator",
    "test_graph",
    "test_stream",
    "test_replay",
    "test_choices",
    "test_draws",
    "test_users",
    "test_rehearsal",
    "test_served_changes",
    "test_relative_and_revenue",
)
SERVERS = {"redis_server", "own_redis", "postgres_server", "own_postgres"}


def pytest_addoption(parser):
    parser.addoption("--core-only", action="store_true", help="only the compiled core's tests")


def pytest_configure(config):
    """With --core-only, hides what a wheel's own tests lack, so that none comes to need it."""
    if config.getoption("core_only"):
        sys.modules.update(dict.fromkeys(["pandas", "duckdb", "matplotlib", "typer", "numba"]))


def pytest_ignore_collect(collection_path, config):
    if config.getoption("core_only") and collection_path.name.startswith("test_"):
        return {collection_path.stem, collection_path.parent.name}.isdisjoint(CORE) or None
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Marks each test that starts a server as an integration test.

    --core-only drops those, and the tests that run the command, which needs satcore[cli].
    """
    if config.getoption("core_only"):
        items[:] = [i for i in items if not starts_server(i) and "satcore" not in i.fixturenames]
    for item in filter(starts_server, items):
        item.add_marker("integration")


def starts_server(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters.get("store") in ("redis", "postgres") or SERVERS & set(item.fixturenames)


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef, request):
    ENTROPY.seed(f"{request.node.nodeid} {fixturedef.argname}")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    ENTROPY.seed(item.nodeid)


def pytest_report_header():
    import satcore

    return f"satcore: {satcore.__file__}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("SATCORE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"SATCORE_NO_SKIPS is set. {report.longrepr[-1]}"
    return report


@pytest.fixture
def satcore(monkeypatch, capsys):
    """Runs the command, and gives its status, standard output and standard error."""
    from satcore.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["satcore", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def refusal(satcore):
    """Runs a mistaken command, and gives the one line that it prints."""

    def run(*arguments):
        status, out, err = satcore(*arguments)
        assert (status, out, err.count("\n")) == (2, "", 1)
        return err

    return run
