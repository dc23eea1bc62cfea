import errno
import os

import pytest

from nngpverify import InputError
from nngpverify.runtime.files import whole_file


def test_the_file_appears_only_at_the_end(tmp_path):
    path = tmp_path / "k.npy"
    with whole_file(path) as draft:
        draft.write_text("new")
        assert draft.suffix == ".npy"
        assert not path.exists()
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("failure", "seen"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (FileNotFoundError("another file"), FileNotFoundError),
        (OSError(errno.ENOSPC, "No space left on device"), InputError),
    ],
)
def test_a_failure_keeps_the_old_file_and_leaves_nothing_else(tmp_path, failure, seen):
    path = tmp_path / "k.csv"
    path.write_text("old")

    def write():
        with whole_file(path) as draft:
            draft.write_text("half")
            raise failure

    with pytest.raises(seen):
        write()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing/k.csv", "folder does not exist"),
        (".", "is a folder"),
        ("new/", "is a folder"),
        ("k" * 300, "too long"),
    ],
)
def test_an_unwritable_path_is_refused_before_the_work(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause), whole_file(f"{tmp_path}/{name}"):
        pytest.fail("the work started")


def test_a_link_and_the_permissions_of_its_target_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with whole_file(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with whole_file(pipe) as draft:
            draft.write_text("through")
        assert reader.read() == "through"
    assert pipe.is_fifo()
