"""Running an ONNX file on the CPU."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from hf_vqa.errors import InputError

Network = Callable[..., Sequence[Any]]  # arrays in and arrays out, in the order of a module's `forward`


class OnnxNetwork:
    """A network in ONNX Runtime, loaded when it is first called.

    Example:
        [patches] = OnnxNetwork(Path("image_encoder.onnx"))(pixels)
    """

    def __init__(self, file: Path) -> None:
        self.file, self._lock = file, Lock()
        self._session: Any = None

    def __call__(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        with self._lock:
            if self._session is None:
                self._session = _open(self.file)
                self._types = {it.name: _TYPES[it.type] for it in self._session.get_inputs()}
        given = zip(self._types.items(), inputs, strict=True)
        return self._session.run(None, {name: np.asarray(values, kind) for (name, kind), values in given})


_TYPES = {f"tensor({name})": np.dtype(name) for name in ("float16", "int64", "uint8", "bool")} | {
    "tensor(float)": np.dtype("float32")
}


def _open(file: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    threads = os.environ.get("OMP_NUM_THREADS", "")  # as torch is told, and as `accelerate launch` shares out cores
    options.intra_op_num_threads = int(threads) if threads.isdigit() else 0
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the next network needs the cores
    options.enable_mem_pattern = False  # it would keep a plan for every shape that it meets
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise InputError(f"{file}: cannot be loaded ({error}). Delete its folder, or export it again.") from None
