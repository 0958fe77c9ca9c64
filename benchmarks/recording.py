"""The benchmarks' results as data: one JSON file for each machine, in benchmarks/results/."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import date
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil

FORMAT_VERSION = 1
FOLDER = Path(__file__).resolve().parent / "results"
LIBRARIES = ("torch", "transformers", "accelerate", "onnxruntime", "tokenizers", "numpy", "pillow", "pyarrow")


@dataclass(frozen=True)
class Timed:
    """One model's time for a row's work, beside that same model's accuracy in percent."""

    model: str
    seconds: float
    accuracy: float | None = None
    precision: str | None = None


@dataclass(frozen=True)
class Comparison:
    """One row of the results: some work, done by hf_vqa and perhaps by a peer.

    Example:
        Comparison("A new photo", Timed("starter-dag", 0.1, 51.3), Timed("BLIP", 0.3, 47.5), scored_on="GQA test")

    Args:
        count: How many of `unit` were done in each side's seconds.
        scored_on: The questions on which both accuracies were measured.
        notes: Any further figures, such as peak memory.
    """

    work: str
    ours: Timed
    peer: Timed | None = None
    count: int = 1
    unit: str = "questions"
    scored_on: str | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)

    def record(self) -> dict[str, Any]:
        record = asdict(self) | {"speed_ratio": self.peer and self.peer.seconds / self.ours.seconds}
        for side in filter(None, (record["ours"], record["peer"])):
            side["per_second"] = self.count / side["seconds"]
        return _tidied(record)


Results = Sequence[Comparison] | Mapping[str, float]  # what a benchmark returns: rows, or named figures


def _tidied(value: Any) -> Any:
    """With four significant digits, and no empty fields."""
    if isinstance(value, Mapping):
        return {name: _tidied(part) for name, part in value.items() if part not in (None, {})}
    return float(f"{value:.4g}") if isinstance(value, float) else value


def as_data(results: Results) -> dict[str, Any]:
    return _tidied(results) if isinstance(results, Mapping) else {"rows": [row.record() for row in results]}


def lines(data: Mapping[str, Any]) -> list[str]:
    """`as_data`'s figures, for a terminal."""
    if "rows" not in data:
        return [f"  {figure:<44}{value:12.4g}" for figure, value in data.items()]
    shown = []
    for row in data["rows"]:
        ratio = f": {row['speed_ratio']:.2f} times the peer's speed" if "peer" in row else ""
        shown.append(f"  {row['work']}{ratio} {row.get('notes', '')}".rstrip())
        for side in filter(None, (row["ours"], row.get("peer"))):
            name = side["model"] + (f" ({side['precision']})" if "precision" in side else "")
            accuracy = f"{side['accuracy']:8.1f}%" if "accuracy" in side else ""
            shown.append(
                f"    {name:<48}{side['seconds']:9.4g} s{side['per_second']:10,.1f} {row['unit']}/s{accuracy}"
            )
    return shown


def hardware() -> dict[str, Any]:
    import torch

    from hf_vqa.hardware import default_device, fast_precision

    device, processor = default_device(), platform.processor() or platform.machine()
    with suppress(OSError, TypeError):  # only Linux has the file
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return {
        "processor": processor,
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "memory_gigabytes": round(psutil.virtual_memory().total / 1e9),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "half_precision": fast_precision(device),
        "system": platform.system(),
    }


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    with suppress(OSError, subprocess.CalledProcessError):
        found["commit"] = subprocess.check_output(
            ["git", "describe", "--always"], cwd=FOLDER.parent, text=True
        ).strip()
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


def save(name: str, data: Mapping[str, Any], file: Path | None = None) -> Path:
    """Replaces this benchmark's entry in the machine's file, and keeps the others'."""
    machine = hardware()
    label = f"{machine['processor']} {machine['threads']} threads {machine['device']}"
    file = file or FOLDER / f"{'-'.join(re.findall(r'[a-z0-9]+', label.lower()))}.json"
    earlier = json.loads(file.read_text())["benchmarks"] if file.exists() else {}
    entry = {"date": date.today().isoformat(), "hardware": machine, "versions": versions(), **data}
    file.parent.mkdir(parents=True, exist_ok=True)
    record = {"format_version": FORMAT_VERSION, "benchmarks": dict(sorted((earlier | {name: entry}).items()))}
    file.write_text(json.dumps(record, indent=2) + "\n")
    return file
