"""A class's name means one thing, and the examples in docstrings are true."""

import ast
import doctest
from collections import defaultdict
from importlib import import_module

import pytest

from tests import tiny

SOURCES = {
    ".".join(file.relative_to(tiny.ROOT).with_suffix("").parts): file.read_text(encoding="utf-8")
    for file in sorted((tiny.ROOT / "hf_vqa").rglob("*.py"))
    if file.name != "load_hf_vqa.py"
}
# The examples of these folders need no model and no download.
LIGHT = ("hf_vqa.text", "hf_vqa.scoring", "hf_vqa.concepts", "hf_vqa.knowledge", "hf_vqa.data.generator")


def test_no_two_public_classes_share_a_name():
    modules = defaultdict(list)
    for module, source in SOURCES.items():
        for node in ast.parse(source).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                modules[node.name].append(module)
    assert not {name: found for name, found in modules.items() if len(found) > 1}


@pytest.mark.parametrize(
    "module", [name for name, text in SOURCES.items() if name.startswith(LIGHT) and ">>>" in text]
)
def test_the_examples_in_docstrings_are_true(module):
    failed, _ = doctest.testmod(import_module(module))
    assert not failed
