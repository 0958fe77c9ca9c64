import json
from importlib import import_module

import pytest

from tests import tiny


@pytest.fixture
def recording(monkeypatch):
    monkeypatch.syspath_prepend(tiny.ROOT / "benchmarks")
    return import_module("recording")


def test_a_row_sets_each_models_accuracy_beside_its_speed(recording):
    row = recording.Comparison("Answering", recording.Timed("a", 2.0, 30.0), recording.Timed("b", 8.0, 25.0), 100)
    data = recording.as_data([row])
    assert data["rows"][0]["speed_ratio"] == 4
    assert data["rows"][0]["peer"] == {"model": "b", "seconds": 8, "accuracy": 25, "per_second": 12.5}
    assert "30.0%" in recording.lines(data)[1]


def test_saving_one_benchmark_keeps_the_others(recording, tmp_path):
    for name, seconds in [("first", 1.0), ("second", 2.0), ("first", 3.0)]:
        file = recording.save(name, recording.as_data({"seconds": seconds}), tmp_path / "results.json")
    saved = json.loads(file.read_text())["benchmarks"]
    assert {name: entry["seconds"] for name, entry in saved.items()} == {"first": 3, "second": 2}
    assert saved["first"]["hardware"]["cores"] and saved["first"]["versions"]["torch"]
