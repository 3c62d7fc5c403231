import warnings

import pytest

from satcore import logs


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def save(content, name="export.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def totals():
    """Reads a source, and gives each arm's count and sum, and the text of all warnings."""

    def read(source, **options):
        if "columns" not in options:
            options = {"arm": "ad", "count": "views", "reward": "clicks", **options}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", logs.LogWarning)
            found = logs.read_totals(source, **options)
        assert all(each.filename == __file__ for each in caught)
        figures = zip(found.counts.tolist(), found.sums.round(9).tolist(), strict=True)
        return dict(zip(found.arms, figures, strict=True)), "\n".join(
            str(each.message) for each in caught
        )

    return read
