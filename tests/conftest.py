import os

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"
pytest.register_assert_rewrite("support")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("SATCORE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"SATCORE_NO_SKIPS is set. {report.longrepr[-1]}"
    return report
