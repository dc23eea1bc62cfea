"""Output files that appear whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nngpverify.model.errors import InputError, quoted

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty draft with the same suffix, which replaces `path` if the block ends well.

    Enter it before the long work: a path that cannot be written is refused at once.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file to write; got {quoted(path)}.")
    given = Path(os.path.expanduser(path))
    target = Path(os.path.realpath(given))  # write through a link, rather than over it
    draft = target.parent / f".nngpverify-{os.urandom(8).hex()}.part{given.suffix}"
    try:
        with _explained(given):
            if given.is_dir() or os.fspath(path).endswith(os.sep):
                raise _unwritable(given, "it is a folder")
            if given.exists() and not os.access(given, os.W_OK):
                raise _unwritable(given, "it is read-only")
            is_stream = given.exists() and not given.is_file()
            if not is_stream:
                draft.touch(exist_ok=False)
        if is_stream:  # a pipe or a device, such as /dev/stdout, must not be replaced
            yield given
            return
        try:
            yield draft
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise _unwritable(given, error.strerror) from None
            raise
        with _explained(given):
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        with suppress(OSError, ValueError):
            draft.unlink()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise _unwritable(path, "its folder does not exist") from None
    except OSError as error:
        raise _unwritable(path, error.strerror) from None


def _unwritable(path: Path, cause: str | None) -> InputError:
    return InputError(f"Cannot write {quoted(str(path), 200)}: {cause}. Choose another path.")
