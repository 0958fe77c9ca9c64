import errno
import os

import pytest
from safetensors import SafetensorError

from hf_vqa import InputError
from hf_vqa.files.writing import atomic_file, atomic_folder, recover


def folder_with(path, text):
    path.mkdir()
    (path / "file").write_text(text)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_write_clears_a_killed_runs_leftovers_and_nothing_else(tmp_path):
    others = [".out[1].notes.partial", ".out[1].x.0123abcd.partial", "out[1].0123abcd.partial"]
    for name in [*others, ".out[1].0123abcd.partial", ".out[1].0123abcd.lock"]:
        (tmp_path / name).touch()
    folder_with(tmp_path / ".out[1].4567abcd.partial", "half")
    with atomic_file(tmp_path / "out[1]") as partial:
        partial.write_text("whole")
    assert names_in(tmp_path) == sorted([*others, "out[1]"])


def test_a_live_write_survives_another(tmp_path):
    with atomic_folder(tmp_path / "out") as slow:
        (slow / "file").write_text("slow")
        recover(tmp_path)
        with atomic_folder(tmp_path / "out") as quick:
            (quick / "file").write_text("quick")
    assert names_in(tmp_path) == ["out"] and (tmp_path / "out" / "file").read_text() == "slow"


@pytest.mark.parametrize(("new_name", "expected"), [(".out.0123abcd.partial", "earlier"), ("out", "new")])
def test_a_kill_during_the_swap_leaves_one_whole_result(new_name, expected, tmp_path):
    folder_with(tmp_path / ".out.0123abcd.earlier", "earlier")
    folder_with(tmp_path / new_name, "new")
    recover(tmp_path, "out")
    assert names_in(tmp_path) == ["out"] and (tmp_path / "out" / "file").read_text() == expected


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "full"), SafetensorError(f"I/O error: No space left (os error {errno.ENOSPC})")]
)
def test_a_full_disk_is_one_message_and_the_earlier_result_stays(error, tmp_path):
    folder_with(tmp_path / "out", "earlier")
    with pytest.raises(OSError, match=r"out: cannot be written \(No space left"), atomic_folder(tmp_path / "out"):
        raise error
    assert names_in(tmp_path) == ["out"] and (tmp_path / "out" / "file").read_text() == "earlier"


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="a file name is needed"), atomic_file(tmp_path / "pipe"):
        pass


def test_a_kill_just_before_or_after_a_write_leaves_only_a_lock_which_the_next_run_clears(tmp_path):
    (tmp_path / ".out.0123abcd.lock").touch()
    recover(tmp_path)
    assert names_in(tmp_path) == []
