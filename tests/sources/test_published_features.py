import gzip
import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.data.published_features import read_published_features
from hf_vqa.errors import InputError
from tests.official_files import HEIGHT, PHOTOS, WIDTH, regions, write_feature_tsv, write_gqa_hdf5


def assert_all_photos(paths):
    found = list(read_published_features(paths))
    assert [image_id for image_id, _, _ in found] == [str(photo) for photo in PHOTOS]
    for image_id, features, boxes in found:
        expected, corners = regions(int(image_id), 8)
        np.testing.assert_array_equal(features, expected)
        np.testing.assert_allclose(boxes, corners / [WIDTH, HEIGHT, WIDTH, HEIGHT])


@pytest.mark.parametrize("lxmert", [False, True])
def test_tsv(tmp_path, lxmert):
    assert_all_photos([write_feature_tsv(tmp_path / "features.tsv", lxmert=lxmert, size=8)])


def test_karpathy_parts_in_a_folder_or_zip_and_gzipped(tmp_path):
    write_feature_tsv(tmp_path / "parts" / "karpathy_train.tsv.0", PHOTOS[:5], size=8)
    rest = write_feature_tsv(tmp_path / "rest.tsv", PHOTOS[5:], size=8)
    (tmp_path / "parts" / "karpathy_val.tsv.gz").write_bytes(gzip.compress(rest.read_bytes()))
    assert_all_photos([tmp_path / "parts"])
    assert_all_photos([shutil.make_archive(tmp_path / "trainval", "zip", tmp_path / "parts")])


@pytest.mark.parametrize("merged", [False, True])
def test_gqa_objects_lose_their_padding(tmp_path, merged):
    write_gqa_hdf5(tmp_path, merged=merged, size=8)
    assert_all_photos([tmp_path])
    assert_all_photos(tmp_path.iterdir())


@pytest.mark.parametrize("merged", [False, True])
def test_gqa_spatial_cells_are_regions(tmp_path, merged):
    _, features, boxes = next(read_published_features([write_gqa_hdf5(tmp_path, "spatial", merged, size=8)]))
    assert features.shape == (49, 8)
    np.testing.assert_allclose(features[9], regions(1, 8)[0][0] + 9, rtol=1e-6)
    np.testing.assert_allclose(boxes[9], np.array([2, 1, 3, 2]) / 7, rtol=1e-6)


def test_faults_in_hdf5_sets_are_named(tmp_path):
    write_gqa_hdf5(tmp_path, size=8)
    shard = tmp_path / "gqa_objects_1.h5"
    shard.write_bytes(shard.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"gqa_objects_1\.h5: is damaged"):
        list(read_published_features([tmp_path]))
    shard.unlink()
    with pytest.raises(InputError, match=r"not beside it: gqa_objects_1\.h5"):
        next(read_published_features([tmp_path]))
    with pytest.raises(InputError, match="several sets"):
        next(read_published_features([write_gqa_hdf5(tmp_path, "spatial", size=8)]))


def test_a_tsv_cut_anywhere_in_its_last_line_is_refused(tmp_path):
    path = write_feature_tsv(tmp_path / "features.tsv", [1, 4], size=6)
    whole = path.read_bytes()
    for end in range(whole.index(b"\n") + 2, len(whole.rstrip())):
        path.write_bytes(whole[:end])
        with pytest.raises(InputError, match=r"line 2 .* truncated"):
            list(read_published_features([path]))


@given(st.integers(0, 200), st.binary(max_size=4))
def test_damaged_tsv_gives_regions_or_an_input_error(tmp_path_factory, place, noise):
    path = write_feature_tsv(tmp_path_factory.mktemp("noise") / "features.tsv", [1], size=8)
    whole = path.read_bytes()
    path.write_bytes(whole[:place] + noise + whole[place + 2 :])
    try:
        for _, features, boxes in read_published_features([path]):
            assert len(features) == len(boxes) and ((boxes >= 0) & (boxes <= 1)).all()
    except InputError as error:
        assert "features.tsv" in str(error)


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = write_feature_tsv(tmp_path / "features.tsv", range(300))
    tracemalloc.start()
    assert sum(1 for _ in read_published_features([path])) == 300
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 10
