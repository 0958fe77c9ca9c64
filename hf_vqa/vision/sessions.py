"""Running an ONNX file on the CPU."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock, local
from typing import Any, TypeVar

import numpy as np

from hf_vqa.errors import InputError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it as it is imported

ONNX = "onnx"  # this runtime's name
MOST_STREAMS = 16  # each holds a few photos' keys and values
MOST_THREADS = 8  # on one photo or question; more would only wait for each other
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
Network = Callable[..., Sequence[Any]]  # arrays in and arrays out, in the order of a module's `forward`
Item = TypeVar("Item")
Result = TypeVar("Result")

_stream = local()  # has `own` in a thread of `side_by_side`


class OnnxNetwork:
    """A network in ONNX Runtime, loaded when it is first called.

    Example:
        [patches] = OnnxNetwork(Path("image_encoder.onnx"))(pixels)
    """

    def __init__(self, file: Path, remake: Callable[[], object] | None = None) -> None:
        """`remake` is for a file in the cache, which may be pruned at any time."""
        self.file, self._remake, self._lock = file, remake, Lock()
        self._sessions: dict[int, Any] = {}  # by their number of threads

    def __call__(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        threads = min(cores(), MOST_THREADS) if stream_own() is None else 1
        with self._lock:
            if (session := self._sessions.get(threads)) is None:
                if self._remake and not self.file.exists():
                    self._remake()
                session = self._sessions[threads] = _open(self.file, threads)
                self._types = {it.name: _TYPES[it.type] for it in session.get_inputs()}
        given = zip(self._types.items(), inputs, strict=True)
        return session.run(None, {name: np.asarray(values, kind) for (name, kind), values in given})


def cores() -> int:
    """Those that this process may use. `accelerate launch` shares them out by the variable that torch reads too."""
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(threads):
        return int(threads)
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(visible, _quota(CPU_QUOTA) or visible)


@cache
def _quota(file: Path) -> int | None:
    """A container, such as a Space, sees all its host's cores. Threads beyond its share only use that share up."""
    with suppress(OSError, ValueError):  # there is no file, or it says "max"
        allowed, period = map(int, file.read_text(encoding="ascii").split())
        return -(-allowed // period)
    return None


def streams() -> int:
    return min(cores(), MOST_STREAMS)


def stream_own() -> dict[Any, Any] | None:
    """In a thread of `side_by_side`, a place for what it alone needs, which ends with it."""
    return getattr(_stream, "own", None)


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map`, for work in ONNX Runtime. A core that has items to itself gets more done than one that shares each."""
    if len(items) < streams() or streams() == 1:
        return [*map(work, items)]
    with ThreadPoolExecutor(streams(), initializer=lambda: setattr(_stream, "own", {})) as pool:
        return list(pool.map(work, items))


_TYPES = {f"tensor({name})": np.dtype(name) for name in ("float16", "int64", "uint8", "bool")} | {
    "tensor(float)": np.dtype("float32")
}


def _open(file: Path, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for a program that imported it before us
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the next network needs the cores
    options.enable_mem_pattern = False  # it would keep a plan for every shape that it meets
    options.log_severity_level = 3
    with reading(file):
        return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a missing or damaged file of an export, or of the cache, into one message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the libraries' errors share no base class
        advice = "Export the model again or, if this is the cache, run: hf-vqa extract --prune onnx"
        raise InputError(f"{path}: cannot be loaded ({error}). {advice}") from None
