"""The table of commands."""

import io
import re
import sys
from typing import Annotated

import typer

import satcore
from satcore.cli._advise import advise
from satcore.cli._check import check
from satcore.cli._compare import compare
from satcore.cli._copy import copy
from satcore.cli._delete import delete
from satcore.cli._estimate import estimate
from satcore.cli._rehearse import rehearse
from satcore.cli._report import report
from satcore.cli._reproduce import reproduce
from satcore.cli._status import status
from satcore.cli._verdict import verdict

_COMMANDS = (
    *(compare, advise, rehearse, verdict, estimate, reproduce),
    *(status, report, check, copy, delete),
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in _COMMANDS:
    app.command()(command)


@app.callback(invoke_without_command=True)
def _overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Satisficing bandits: settle for any option whose mean reward reaches a threshold.

    Most commands print a table, or JSON with --json. Progress and errors go to standard error. A
    mistake gives one sentence and the exit status 2.
    """
    if version or context.invoked_subcommand is None:
        print(f"satcore {satcore.__version__}" if version else context.get_help())
        raise typer.Exit


def run() -> int:
    # Redirected output is UTF-8 on Windows too, whose own code page would lose most users' text.
    encoding = "utf-8" if sys.platform == "win32" else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        # On Windows, Typer would replace a pattern of columns by any files that it matches.
        return app(prog_name="satcore", standalone_mode=False, windows_expand_args=False) or 0
    except typer.TyperException as error:
        # It may quote a misplaced URL, with a password.
        raise ValueError(re.sub(r"://.+", "://...", error.format_message())) from None
