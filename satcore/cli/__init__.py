"""The `satcore` command. Nothing here is a Python API."""

import sys

from satcore._extras import needs_extra
from satcore.cli._output import note

__all__ = ["main"]

_USAGE_ERROR = 2


def main() -> None:
    """Run the command line. A user's mistake gives one sentence and exit status 2."""
    try:
        with needs_extra("cli"):
            from satcore.cli._app import run
        sys.exit(run())
    except OSError as error:
        note(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, ImportError, MemoryError) as error:
        note(str(error) or "there is not enough memory")
    sys.exit(_USAGE_ERROR)
