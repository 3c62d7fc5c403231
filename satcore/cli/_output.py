"""What the commands share in writing their results."""

import json
import math
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from satcore._extras import needs_extra
from satcore._text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def note(message: str) -> None:
    print(f"satcore: {printable(message)}", file=sys.stderr)


def paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def shows_progress() -> bool:
    return sys.stderr.isatty()


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def require_writable(path: Path) -> None:
    """Checked first, so that a long run is not lost at its end."""
    try:
        with path.open("ab") if path.exists() else TemporaryFile(dir=path.parent):
            pass
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


def prepare_plot(path: Path) -> None:
    with needs_extra("plot"):
        import matplotlib
        from matplotlib.backend_bases import FigureCanvasBase

    matplotlib.use("agg")
    formats = sorted(FigureCanvasBase.get_supported_filetypes().keys() - {"pgf"})  # needs LaTeX
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"the name of a plot, {path}, must end in one of .{', .'.join(formats)}")
    require_writable(path)


def save_plot(figure: "Figure", path: Path) -> None:
    from matplotlib import pyplot

    figure.savefig(path, dpi=130)
    pyplot.close(figure)
