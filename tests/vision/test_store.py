import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image

from hf_vqa import InputError
from hf_vqa.errors import Problems
from hf_vqa.files import digests
from hf_vqa.vision import encoding
from hf_vqa.vision import store as store_module
from hf_vqa.vision.extraction import PhotoCrop, extract, open_store
from hf_vqa.vision.spec import FeatureSpec
from hf_vqa.vision.store import FeatureStore
from tests import tiny
from tests.official_files import write_feature_tsv

PIXELS = FeatureSpec("pixels")


def entry(number):
    return str(number), torch.full((1 + number % 4, 3), float(number)), torch.full((1 + number % 4, 4), 0.5)


def photo(path, colour):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (20, 20), colour).save(path, "BMP")  # every colour gives a file of the same size
    return PhotoCrop(path)


@pytest.fixture
def store(tmp_path):
    return open_store(PIXELS, tmp_path / "store")


def test_writers_that_share_a_store_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "SHARD_BYTES", 40)

    def write(first):
        FeatureStore.create(tmp_path, PIXELS).add(map(entry, range(first, first + 30)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [0, 10, 20, 30]))
    store = FeatureStore(tmp_path)
    assert len(store) == 60 and not list(tmp_path.glob(".*"))
    for key, features, boxes in map(entry, range(60)):
        torch.testing.assert_close(store[key], (features.half(), boxes))


@pytest.mark.parametrize("settled_after", [0, digests._SETTLED_NANOSECONDS])
def test_a_changed_photo_gets_new_features_and_a_copy_gets_none(settled_after, store, tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NANOSECONDS", settled_after)
    view = photo(tmp_path / "a" / "photo.bmp", "red")
    copy, before = PhotoCrop(shutil.copy(view.path, tmp_path / "copy.bmp")), view.path.stat()
    [red] = extract([view], store)
    photo(view.path, "blue")
    os.utime(view.path, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` leaves it
    blue, copied, namesake = extract([view, copy, photo(tmp_path / "b" / "photo.bmp", "green")], store)
    assert copied == red and len({red, blue, namesake}) == len(store) == 3
    assert not torch.equal(store[red][0], store[blue][0])


def test_a_photo_that_changes_during_the_work_is_not_stored_under_its_old_key(store, tmp_path, monkeypatch):
    view, real = photo(tmp_path / "photo.bmp", "red"), encoding.photo_pixels
    monkeypatch.setattr(encoding, "photo_pixels", lambda path, *how: real(photo(path, "blue").path, *how))
    with pytest.raises(InputError, match="changed while"):
        extract([view], store)
    assert len(FeatureStore(store.folder)) == 0


def test_a_box_has_the_features_of_the_equal_window(store, tmp_path):
    Image.radial_gradient("L").crop((0, 0, 200, 150)).save(tmp_path / "photo.png")
    windows, box = extract(
        [PhotoCrop(tmp_path / "photo.png"), PhotoCrop(tmp_path / "photo.png", (0, 0, 0.5, 1))], store
    )
    torch.testing.assert_close(store[box], tuple(tensor[1:2] for tensor in store[windows]))


def test_missing_photos_are_listed_before_any_work_and_damaged_ones_after_it(store, tmp_path):
    good, first, second = (
        photo(tmp_path / "good.bmp", "red"),
        PhotoCrop(tmp_path / "1.jpg"),
        PhotoCrop(tmp_path / "2.jpg"),
    )
    with pytest.raises(InputError, match=r"(?s)2 problems.*1\.jpg: no such photo.*2\.jpg: no such photo"):
        extract([good, first, second, second._replace(box=(0, 0, 1, 1))], store)
    assert len(store) == 0
    first.path.write_bytes(good.path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"1\.jpg: cannot be read"):
        extract([first, good], store)
    assert len(FeatureStore(store.folder)) == 1


def test_another_backbone_is_never_served_these_features(store, tiny_siglip):
    other = FeatureSpec.for_backbone(str(tiny_siglip))
    assert open_store(other).folder != open_store(PIXELS).folder
    with pytest.raises(InputError, match=r"made with pixels.*tiny-siglip.* is needed"):
        open_store(other, store.folder)


def test_a_users_folder_is_not_made_a_store(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="holds other files"):
        open_store(PIXELS, tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("store.json", json.dumps({"format_version": 2}), "format version 2.*Upgrade"),
        ("store.json", "[]", "is not a feature store"),
        ("1.safetensors", "cut", r"1\.safetensors: is damaged"),
    ],
)
def test_a_newer_or_damaged_store_is_refused(store, name, content, message):
    (store.folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        FeatureStore(store.folder)


def test_extract_takes_folders_and_datasets_and_skips_what_is_no_photo(few_drawn, tmp_path, capsys):
    photos = tmp_path / "photos"
    photo(photos / "A.JPG", "red"), photo(photos / "trip.png" / "b.png", "blue")
    photo(photos / ".thumbnails" / "c.png", "green")
    for litter in ("._A.JPG", "film.mpg"):
        (photos / litter).write_text("no photo")
    assert tiny.run("extract", photos, few_drawn, "--backbone", "pixels", "--out", tmp_path / "store") == 0
    assert "16 photos" in capsys.readouterr().out and len(FeatureStore(tmp_path / "store")) == 16


def test_bad_rows_of_an_import_can_be_left_out(tmp_path, capsys):
    table = write_feature_tsv(tmp_path / "part.tsv", [1, 2, 3], size=8)
    first, second, third = table.read_bytes().splitlines(keepends=True)
    table.write_bytes(b"image_id\timage_w\n" + first + second[:40] + b"\n" + third)
    command = "extract", "--import", table, "--out", tmp_path / "store"
    assert tiny.run(*command) == 1 and "--skip-bad-rows" in capsys.readouterr().err
    assert tiny.run(*command, "--skip-bad-rows") == 0
    message, store = capsys.readouterr().err, FeatureStore(tmp_path / "store")
    assert "left out: 2" in message and "line 3" in message
    assert [photo in store for photo in "123"] == [True, False, True]


def test_imports_add_up_and_never_mix_widths(tmp_path, capsys):
    def imported(photos, size=8):
        write_feature_tsv(tmp_path / "part.tsv", photos, size=size)
        return tiny.run("extract", "--import", tmp_path / "part.tsv", "--out", tmp_path / "store")

    assert imported([1, 2]) == imported([3, 2]) == 0
    assert imported([4], size=16) == 1 and "holds features made with 8" in capsys.readouterr().err
    assert len(FeatureStore(tmp_path / "store")) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux decodes in processes")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_decoding_in_processes_as_for_a_gpu_gives_the_same_store(store, tmp_path, monkeypatch):
    views = [photo(tmp_path / "photos" / f"{at}.bmp", (at * 20, 255 - at * 20, 0)) for at in range(9)]
    views[4].path.write_bytes(views[4].path.read_bytes()[:100])
    by_threads, by_processes = Problems("photos"), Problems("photos")
    keys, other = extract(views, store, by_threads), open_store(PIXELS, tmp_path / "other")
    real, main, random_state = encoding.photo_pixels, os.getpid(), torch.get_rng_state()
    monkeypatch.setattr(encoding, "photo_pixels", lambda *given: os.getpid() != main and real(*given))
    monkeypatch.setattr(encoding, "decoding_processes", lambda photos, device: 2)
    monkeypatch.setattr(encoding, "PHOTOS_A_TASK", 2)
    assert extract(views, other, by_processes) == keys and torch.equal(torch.get_rng_state(), random_state)
    assert by_processes.shown == by_threads.shown and by_threads.count == 1 and len(other) == 8
    for key in keys[:4] + keys[5:]:
        torch.testing.assert_close(other[key], store[key])
