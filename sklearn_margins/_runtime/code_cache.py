"""Machine code kept on disk between processes.

Numba's own cache will not do. It misses a change in a function's helpers in other files,
ignores a folder that it cannot write, and fails the call on a full disk or a damaged file.
Here each compiled signature is one self-checking file, so there is no index to damage, or
for two processes to race over.
"""

import hashlib
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from .numba_internals import use_store, users_cache_folder

_PACKAGE = Path(__file__).resolve().parents[1]
_NAME_DIGITS = 16  # 64 bits of a hash, which do not collide by chance
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:_NAME_DIGITS]


def _checksum(name: str, content: bytes) -> bytes:
    """Damaged machine code may well load, and then crash or give a wrong answer."""
    return hashlib.sha256(name.encode() + content).digest()


def _source_checksums() -> list[bytes]:
    paths = sorted(path for path in _PACKAGE.rglob("*.py") if path.is_file())
    return [_checksum(path.relative_to(_PACKAGE).as_posix(), path.read_bytes()) for path in paths]


def _folders() -> list[Path]:
    """Where to look, best first. Each serves one Python and one installation."""
    python = f"compiled-{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
    installation = f"{_PACKAGE.name}-{_short_hash(str(_PACKAGE))}"
    if chosen := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
        return [Path(chosen, installation, python)]
    users_cache = users_cache_folder()
    return [_PACKAGE / "__pycache__" / python, Path(users_cache, installation, python)]


# Read at import: after a later upgrade the files would no longer be the code that runs.
_SOURCES = _source_checksums()
_BUILD = _short_hash(_SOURCES, numba.__version__, llvmlite.__version__, np.__version__)
# Without sources to read, as in a zip file, nothing would tell one release from the next.
_FOLDERS = _folders() if _SOURCES else []


def keep_on_disk(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Make the dispatcher of a module-level function load and save its machine code."""
    use_store(dispatcher, _Files(function))


class _Files:
    """A file for each variant of one function's machine code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def read(self, variant: str) -> bytes | None:
        found = (_read(folder / self._name(variant)) for folder in _FOLDERS)
        return next(filter(None, found), None)

    def write(self, variant: str, content: bytes) -> None:
        for folder in _FOLDERS:
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                _remove_other_builds(folder)
                _write(folder / self._name(variant), content)
                return

    def _name(self, variant: str) -> str:
        function = self._function
        return f"{_BUILD}-{function.__name__}-{_short_hash(function.__module__, variant)}.nbc"


def _read(path: Path) -> bytes | None:
    """None for a file that is missing, unreadable or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if checksum == _checksum(path.name, content) else None


def _write(path: Path, content: bytes) -> None:
    """Whole or not at all. A file from ``tempfile`` would be unreadable to other users."""
    draft = path.with_suffix(f".{uuid.uuid4().hex[:_NAME_DIGITS]}")
    try:
        draft.write_bytes(_checksum(path.name, content) + content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_other_builds(folder: Path) -> None:
    for path in folder.iterdir():
        if not path.name.startswith(_BUILD):
            with suppress(OSError):  # another process was first, or another user owns it
                path.unlink()
