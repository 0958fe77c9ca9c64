"""A training run's options, from a YAML file and the command line. docs/training.md describes each."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta, Struct

from hf_vqa.errors import InputError
from hf_vqa.files.sources import open_text

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
LARGE_DATA = 100_000  # questions
MOST_EPOCHS = 60
TEACHING_EPOCHS = 20
NOTHING = "nothing"  # to start from
LATER_OPTIONS = ("start_from", "resolution", "refit")  # left out of a run's fingerprint, where they show in other ways


class Stage(Struct, forbid_unknown_fields=True):
    """Some epochs in which one part of a model learns."""

    epochs: Count
    learning_rate: Positive
    part: str = "all"


class Recipe(Struct, forbid_unknown_fields=True):
    """A run's options. None means "to suit the data".

    Example:
        Recipe(model="bottom-up", epochs=5).sized_for(20_000)
    """

    model: str = "dag"
    settings: dict[str, Any] = {}  # the model's own; msgspec copies the default
    backbone: str | None = None
    resolution: Count | None = None
    start_from: str | None = None
    refit: bool | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    epochs: Count | None = None
    min_steps: Count = 800
    batch_size: Count | None = None
    questions_per_photo: Count | None = None
    optimizer: Literal["adamw", "adamax", "rmsprop"] = "adamw"
    learning_rate: Positive = 2e-3
    weight_decay: NonNegative = 0.05
    schedule: Literal["linear", "constant"] = "linear"
    stages: list[Stage] = []
    max_grad_norm: NonNegative = 1.0
    derived_questions: NonNegative = 0
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    gradient_accumulation: Count = 1
    checkpoint_seconds: NonNegative = 30
    trackers: list[str] = []

    def sized_for(self, questions: int, is_teaching: bool = False, rehearsed: int = 0) -> "Recipe":
        """Fills in every None, and `stages`. Rehearsed rows widen the batches, and add no steps."""
        is_large = questions >= LARGE_DATA
        batch_size = self.batch_size or (512 if is_large else min(128, max(8, questions // 16)))
        enough = math.ceil(self.min_steps / math.ceil(questions / batch_size))
        if is_teaching and not is_large:  # a correction starts from good answers, and needs far fewer steps
            width = min(64, max(16, questions // 8)) * (questions + rehearsed) // questions
            batch_size, enough = self.batch_size or width, TEACHING_EPOCHS
        epochs = self.epochs or (10 if is_large else min(MOST_EPOCHS, max(5, enough)))
        return msgspec.structs.replace(
            self,
            batch_size=batch_size,
            epochs=sum(stage.epochs for stage in self.stages) or epochs,
            questions_per_photo=self.questions_per_photo or (16 if is_large else 2),
            stages=self.stages or [Stage(epochs, self.learning_rate)],
        )


def read_options(file: str | Path | None, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The file's options, then each `name=value`."""
    given: dict[str, Any] = {}
    if file:
        with open_text(_recipe_file(file)) as text:
            given = _flattened(_parse(text.read(), file), file)
        if not given:
            raise InputError(f"{file}: holds no options")
    for override in overrides:
        name, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"--set {override}: write it as name=value")
        given |= _flattened({name: _parse(value, f"--set {name}")}, f"--set {name}")
    return nest_settings(given)


def _recipe_file(name: str | Path) -> Path:
    """A file, or else one of the recipes that ship with the package, such as "light"."""
    package = Path(__file__).parents[1]
    places = [Path(name), *(folder / "recipes" / f"{name}.yaml" for folder in (package, package.parent))]
    return next((path for path in places if path.is_file()), places[0])


def nest_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """Puts every name that is not the loop's under `settings`."""
    given = _flattened(dict(options), "the options")
    settings = {name: value for name, value in given.items() if name not in Recipe.__struct_fields__}
    return {name: value for name, value in given.items() if name not in settings} | {"settings": settings}


def _flattened(options: Any, source: object, is_nested: bool = False) -> dict[str, Any]:
    """Names in their plain spelling, with those under `settings` beside the rest."""
    if not isinstance(options, dict | None):
        raise InputError(f"{source}: a recipe is a list of `name: value` lines, and so are its `settings`")
    flat: dict[str, Any] = {}
    for written, value in (options or {}).items():
        name = re.sub(r"[-\s]", "_", str(written).strip().lower())
        if is_nested and name == "settings":
            raise InputError(f"{source}: `settings` holds `name: value` lines, and no further `settings`")
        found = _flattened(value, source, True) if name == "settings" else {name: value}
        if twice := found.keys() & flat.keys():
            raise InputError(f"{source}: {min(twice)} is given twice")
        flat |= found
    return flat


def make_recipe(options: Mapping[str, Any], model_defaults: Mapping[str, Any]) -> Recipe:
    if options.get("stages") and (overruled := [name for name in ("epochs", "learning_rate") if options.get(name)]):
        raise InputError(f"bad recipe: each of the stages has its own {overruled[0]}. Change them, or set stages=[].")
    try:
        return msgspec.convert({**model_defaults, **options}, Recipe, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"bad recipe: {str(error).replace('$.', '')}") from None


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML would let the last of two equal names win in silence."""
        mapping = super().construct_mapping(node, deep)
        names = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in names[:at]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return mapping


# YAML 1.1 reads 5e-5 as text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[\d.]+[eE][-+]?\d+$"), list(".0123456789"))


def _parse(text: str, source: object) -> Any:
    try:
        return yaml.load(text.expandtabs(2), _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}: " if mark else ""
        raise InputError(f"{source}: {where}not valid YAML ({getattr(error, 'problem', error)})") from None
