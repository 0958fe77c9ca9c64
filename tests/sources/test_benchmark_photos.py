import pytest

from hf_vqa.data.builders.photos import Photos


@pytest.mark.parametrize("name", ["12.HEIC", "12.tif", "12.jpg"])
def test_a_benchmarks_photos_may_be_in_any_format_that_is_read(name, tmp_path):
    (tmp_path / name).write_bytes(b"photo")
    (tmp_path / "12.txt").write_text("notes")
    assert Photos(tmp_path, named_by_user=True).find("12") == name
