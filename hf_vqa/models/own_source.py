"""Telling, without running any code, whether a class that a config names is a model of the user's own.

A config may come from a stranger, and importing a module runs it. So its source is found and read first.
"""

import ast
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from hf_vqa.models.base import VqaModel


def imported_model(module: str, name: str) -> type[VqaModel] | None:
    """The class, if its module has been imported already. `getattr` could make a lazy module import more."""
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return found if isinstance(found, type) and issubclass(found, VqaModel) else None


def is_inside(path: str | Path, folders: Sequence[Path]) -> bool:
    """Both a link and its target count."""
    places = [Path(path).resolve(), *(parent.resolve() for parent in Path(path).absolute().parents)]
    return any(place.is_relative_to(folder.resolve()) for place in places for folder in folders)


def is_visibly_a_model(module: str, name: str, barred: Sequence[Path], seen: tuple[str, ...] = ()) -> bool:
    """Whether the source, none of it in a `barred` folder, derives the class from one of hf_vqa's models."""
    if imported_model(module, name):
        return True
    if (path := f"{module}:{name}") in seen or not (spec := _source_of(module, barred)):
        return False
    try:
        statements = ast.parse(Path(str(spec.origin)).read_bytes()).body
        origins = _imported_names(statements, module if spec.submodule_search_locations else module.rpartition(".")[0])
    except (SyntaxError, ImportError):
        return False
    bases = {node.name: [*map(ast.unparse, node.bases)] for node in statements if isinstance(node, ast.ClassDef)}
    for base in bases.get(name, [name] if name in origins else []):
        head, dot, rest = base.partition(".")
        owner, _, attribute = (origins.get(head, f"{module}.{head}") + dot + rest).rpartition(".")
        if is_visibly_a_model(owner, attribute, barred, (*seen, path)):
            return True
    return False


def _source_of(module: str, barred: Sequence[Path]) -> ModuleSpec | None:
    """Goes down a package at a time, since `find_spec` would import the packages above a dotted name."""
    top, *below = module.split(".")
    try:
        specs = [find_spec(top)]
    except ValueError:  # no name, or a script that is running
        return None
    for part in below:
        specs.append(specs[-1] and PathFinder.find_spec(part, list(specs[-1].submodule_search_locations or ())))
    if any(spec is None or (spec.has_location and is_inside(str(spec.origin), barred)) for spec in specs):
        return None
    return specs[-1] if str(getattr(specs[-1], "origin", "")).endswith(".py") else None


def _imported_names(statements: Sequence[ast.stmt], package: str) -> dict[str, str]:
    """From each name that a module imports to its full dotted name."""
    origins: dict[str, str] = {}
    for node in statements:
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            origins |= {alias.asname or alias.name: f"{source}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                origins[alias.asname or top] = alias.name if alias.asname else top
    return origins
