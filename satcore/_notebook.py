"""What a notebook needs: frames, tables in HTML, and a figure that is shown once."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from satcore._text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


def frame(columns: Mapping[str, object]) -> "DataFrame":
    try:
        from pandas import DataFrame
    except ModuleNotFoundError as error:
        raise ImportError("to_frame needs pandas: run pip install pandas", name="pandas") from error
    return DataFrame(dict(columns))


def html_table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    """Give a table under a header row. The classes keep MathJax away from a name with a $."""
    from html import escape  # not at the top, since it slows `import satcore`

    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(printable(c))}</{tag}>" for c in cells) + "</tr>"

    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{escape(printable(caption))}</caption><thead>{line('th', rows[0])}</thead>"
        f"<tbody>{''.join(line('td', row) for row in rows[1:])}</tbody></table>"
    )


def in_notebook() -> bool:
    """Tell whether this is a Jupyter kernel, without importing IPython where it is not."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def shown_once(figure: "Figure") -> "Figure":
    """Keep a notebook from showing a new figure twice: as a cell's value, and as an open figure."""
    if in_notebook():
        from IPython.display import display
        from matplotlib import pyplot

        def show() -> None:
            del vars(figure)["_ipython_display_"]
            display(figure)
            if "inline" in pyplot.get_backend():
                pyplot.close(figure)

        vars(figure)["_ipython_display_"] = show
    return figure
