"""The versioned envelope of saved files. docs/contributors/formats.md describes the format."""

import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from satcore._memory import TooLargeError, fits_in_memory

FilePath: TypeAlias = str | os.PathLike[str]
Body: TypeAlias = Mapping[str, Any]
ResultT = TypeVar("ResultT")

# The format version of each kind of state.
VERSIONS = {"policy": 1, "contextual policy": 3, "learner": 1, "store": 3}

_RETRIES, _PAUSE = 250, 0.02  # five seconds in all


class StateError(ValueError):
    """A saved state is damaged, or comes from a newer satcore."""


class MismatchError(StateError):
    """A store is sound, but holds a deployment that this worker does not fit."""


def wrap(kind: str, body: Body) -> dict[str, object]:
    return {"format": "satcore", "version": VERSIONS[kind], "kind": kind, "body": body}


def seal(kind: str, body: Body) -> dict[str, object]:
    """Wrap a body, with its checksum."""
    return {**wrap(kind, body), "checksum": _checksum(body)}


def unwrap(kind: str, envelope: object) -> Body:
    if not isinstance(envelope, dict) or envelope.get("format") != "satcore":
        raise StateError("it was not saved by satcore")
    if envelope.get("kind", kind) != kind:
        raise StateError(f"it holds a {envelope['kind']!r}, not a {kind!r}")
    version = envelope["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version is {version!r}")
    if version > VERSIONS[kind]:
        raise StateError(
            f"it has format version {version}, and this satcore reads up to {VERSIONS[kind]}: "
            "upgrade to a newer satcore"
        )
    body: Body = envelope["body"]
    return body


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Turn whatever is wrong with a state into a StateError that names its source."""
    try:
        yield
    except MismatchError as error:
        raise MismatchError(f"cannot use {source}: {error}") from None
    except (StateError, TooLargeError) as error:
        raise StateError(f"cannot load {source}: {error}") from None
    except KeyError as error:
        raise StateError(f"cannot load {source}: it is damaged ({error} is missing)") from error
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise StateError(f"cannot load {source}: it is damaged ({error})") from error


def _checksum(body: Body) -> str:
    """Of the values, not the bytes, so that indentation and line ends do not matter."""
    return f"{zlib.crc32(json.dumps(body, sort_keys=True).encode()):08x}"


def _when_free(action: Callable[[], ResultT]) -> ResultT:
    """Run an action on a file, and on Windows retry it while the file is in use.

    Windows refuses to replace a file that is open, and to open one that is being replaced.
    """
    if sys.platform == "win32":
        for _ in range(_RETRIES):
            with suppress(PermissionError):
                return action()
            time.sleep(_PAUSE)
        try:
            return action()
        except PermissionError as error:
            reason = f"{error.strerror} (another program may have the file open)"
            raise PermissionError(error.errno, reason, error.filename) from error
    return action()


def _read_envelope(path: FilePath) -> Any:  # noqa: ANN401 (whatever the JSON holds)
    file = Path(path)
    fits_in_memory("reading it", 2 * file.stat().st_size)  # as bytes, and then as text
    return json.loads(_when_free(file.read_bytes))


def kind_of(path: FilePath) -> object:
    """Tell what a file says that it holds. Call it within `loading`."""
    envelope = _read_envelope(path)
    return envelope.get("kind") if isinstance(envelope, dict) else None


def read(path: FilePath, kind: str) -> Body:
    """Call it within `loading`."""
    envelope = _read_envelope(path)
    body = unwrap(kind, envelope)
    if envelope["checksum"] != _checksum(body):
        raise ValueError("its checksum does not match its contents")
    return body


def write(path: FilePath, kind: str, body: Body) -> None:
    """A reader sees the old file or the new one, whenever the writer dies."""
    text = json.dumps(seal(kind, body), allow_nan=False)
    target = Path(path).resolve()
    draft = target.parent / f".satcore-{os.urandom(8).hex()}.tmp"
    try:
        with draft.open("x", encoding="ascii") as file:
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode & 0o7777)
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        _when_free(lambda: draft.replace(target))
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()
