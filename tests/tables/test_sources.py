import gzip
import zipfile

import pytest

from hf_vqa.errors import InputError
from hf_vqa.files.sources import find_files, json_items, json_pairs, read_json


def test_files_are_found_and_read_however_they_are_packed(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "A_questions.json.gz").write_bytes(gzip.compress(b"[1]"))
    (tmp_path / "z_questions.json").write_text("[3]")
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        archive.writestr("../b_questions.json", "[2]")
        archive.writestr("__MACOSX/._b_questions.json", "litter")
        archive.writestr("z_questions.json", "[0]")
    assert [list(json_items(file)) for file in find_files(tmp_path, "*_questions.json")] == [[1], [2], [3]]


@pytest.mark.parametrize("read", [read_json, lambda path: list(json_pairs(path))])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": [1, 2', "truncated"),
        (b"<html>", "not valid JSON"),
        (gzip.compress(b'{"a": 1}', mtime=0)[:-9], "cut short"),
    ],
)
def test_damaged_json_is_named(tmp_path, read, content, message):
    (tmp_path / "file.json").write_bytes(content)
    with pytest.raises(InputError, match=f"file.json: .*{message}"):
        read(tmp_path / "file.json")


def test_a_file_hidden_by_another_of_its_name_is_named(tmp_path, caplog):
    for folder, content in {"a": "[1]", "copy": "[1]", "other": "[22]"}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "graphs.json").write_text(content)
    assert find_files(tmp_path, "*.json") == [tmp_path / "a" / "graphs.json"]
    assert [message.partition(": ")[0] for message in caplog.messages] == [str(tmp_path / "other" / "graphs.json")]


def test_a_cut_zip_is_named(tmp_path):
    (tmp_path / "download.zip").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match="not a whole zip"):
        find_files(tmp_path, "*.json")
