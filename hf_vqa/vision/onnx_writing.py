"""Writing a torch module as an ONNX file."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

OPSET = 21


class Varying(NamedTuple):
    """An example input, with the axes whose size may differ. None of those may have size 1 in the example."""

    tensor: Tensor
    axes: tuple[int, ...] = (0,)


def write_onnx(module: nn.Module, example: Sequence[Tensor | Varying], file: Path) -> None:
    inputs, shapes = (
        tuple(it.tensor if isinstance(it, Varying) else it for it in example),
        torch.export.ShapesCollection(),
    )
    for tensor, axes in (it for it in example if isinstance(it, Varying)):
        shapes[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the operators of libraries that are not here
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module,
            inputs,
            dynamic_shapes=shapes.dynamic_shapes(module, inputs),
            opset_version=OPSET,
            dynamo=True,
            custom_translation_table={torch.ops.aten.searchsorted.Tensor: _searchsorted},
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(file, external_data=False)


def _searchsorted(ascending: Any, values: Any) -> Any:
    """ONNX has no such operator. A value's place is the number of smaller ones."""
    from onnxscript import INT64
    from onnxscript import opset21 as op

    return op.ReduceSum(op.Cast(op.Less(ascending, op.Unsqueeze(values, [-1])), to=INT64.dtype), [-1], keepdims=0)
