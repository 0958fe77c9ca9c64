"""Timing a fresh process, start-up and exit included."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

import psutil


def python(*arguments: object, folder: Path | None = None) -> tuple[float, float]:
    """Seconds, and peak gigabytes that are not pages of a mapped file, which the system takes back as it needs."""
    start, peak = time.perf_counter(), 0
    with TemporaryFile() as printed:
        command = [sys.executable, *map(str, arguments)]
        process = psutil.Popen(command, cwd=folder, stdout=printed, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.02)
        if process.returncode:
            printed.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{printed.read().decode()}")
    return time.perf_counter() - start, peak / 1e9


def command(*arguments: object, folder: Path | None = None) -> tuple[float, float]:
    return python("-m", "hf_vqa", *arguments, folder=folder)
