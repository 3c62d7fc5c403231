import os

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"
pytest.register_assert_rewrite("support", "support_serving", "reference")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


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
