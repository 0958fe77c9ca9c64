"""A researcher's own model, named `package.module:Class`. It is saved as the type `OWN`, with that name beside it."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from huggingface_hub import constants
from transformers import AutoModel, AutoModelForVisualQuestionAnswering, AutoProcessor, PreTrainedConfig
from transformers.utils import HF_MODULES_CACHE

from hf_vqa.errors import InputError
from hf_vqa.models.base import VqaModel
from hf_vqa.models.classifier import ClassifierProcessor
from hf_vqa.models.kmnet import KmNetModel, KmNetProcessor
from hf_vqa.models.own_source import imported_model, is_inside, is_visibly_a_model
from hf_vqa.pretrained import loaded_once

OWN = "hf-vqa-own"
_CLASS_PATH = re.compile(r"(?P<module>\w+(\.\w+)*):(?P<name>\w+)")


def register(model: type[VqaModel], processor: type) -> None:
    """Makes the Auto classes give this model and processor for the model's config class."""
    AutoModel.register(model.config_class, model, exist_ok=True)
    AutoModelForVisualQuestionAnswering.register(model.config_class, model, exist_ok=True)
    AutoProcessor.register(model.config_class, processor, exist_ok=True)


def own_model(path: str) -> type[VqaModel]:
    """Imports a class that the user has named, from Python's path or the working directory, and registers it."""
    if not (parts := _CLASS_PATH.fullmatch(path)):
        raise InputError(f"{path}: name a model of your own as package.module:Class, with no folders and no .py")
    module, name = parts["module"], parts["name"]
    try:
        with _searching(Path.cwd()):
            imported = import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # from the user's code, where the traceback helps
        raise InputError(f"{path}: there is no module {module} here or on Python's path") from None
    if not (model := imported_model(module, name)):
        raise InputError(f"{path}: {getattr(imported, '__file__', module)} has no subclass of VqaModel named {name}")
    return model if model.__module__.startswith("hf_vqa.") else _adopted(model)


def recorded_model(path: Any, folder: str) -> type[VqaModel]:
    """The class that the config in `folder` names, unless importing it could run code that the user never chose."""
    if not (parts := _CLASS_PATH.fullmatch(str(path))):
        raise InputError(f"{folder}: its config.json must give model_class as package.module:Class, not {path!r:.80}")
    module, name = parts["module"], parts["name"]
    if imported_model(module, name):
        return own_model(path)
    barred = [Path(folder), Path(constants.HF_HUB_CACHE), Path(HF_MODULES_CACHE)]
    with _searching(None if is_inside(Path.cwd(), barred) else Path.cwd()):
        if is_visibly_a_model(module, name, barred):
            import_module(module)
    if not imported_model(module, name):
        raise InputError(
            f"{folder}: needs the class {name} from the module {module}. Put that module in the working directory or "
            "on Python's path, outside the model's folder, from which no code is run. Or else, in Python, "
            f"`import {module}` first if you trust it."
        )
    return own_model(path)


def source_files(model: type[VqaModel]) -> list[str]:
    """The user's files that define a model. There are none for those of hf_vqa."""
    kinds = (kind for kind in model.__mro__ if issubclass(kind, VqaModel))
    modules = (sys.modules.get(kind.__module__) for kind in kinds if not kind.__module__.startswith("hf_vqa."))
    return [file for module in modules if Path(file := getattr(module, "__file__", "")).is_file()]


class OwnModelConfig(PreTrainedConfig):
    """What `AutoConfig` finds for the type `OWN`. It hands over to the config of the class that is recorded.

    Example:
        config = AutoConfig.from_pretrained("runs/mine")
    """

    model_type = OWN

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        folder = Path(kwargs.get("name_or_path", "."))
        model = recorded_model(config_dict.get("model_class"), str(folder.parent if folder.is_file() else folder))
        return model.config_class.from_dict(config_dict, **kwargs)


class _OwnConfig:
    """Comes before the config that a model declares. In memory, `model_type` is the class's path."""

    model_type: str
    class_names: tuple[str, str]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"model_type": OWN, "model_class": self.model_type}  # type: ignore[misc]

    def to_diff_dict(self) -> dict[str, Any]:
        return super().to_diff_dict() | {"model_type": OWN, "model_class": self.model_type}  # type: ignore[misc]

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        settings = {name: value for name, value in config_dict.items() if name not in ("model_type", "model_class")}
        return super().from_dict(settings, **kwargs)  # type: ignore[misc]

    def shim_imports(self) -> list[str]:
        model, processor = self.class_names
        return [
            "from hf_vqa.models.own import own_model, processor_of",
            f'{model} = own_model("{self.model_type}")',
            f"{type(self).__name__}, {processor} = {model}.config_class, processor_of({model})",
        ]


def processor_of(model: type[VqaModel]) -> type:
    """The `processor_class` that a model declares, or else that of the kind that it extends."""
    return getattr(model, "processor_class", KmNetProcessor if issubclass(model, KmNetModel) else ClassifierProcessor)


@loaded_once(1024)
def _adopted(model: type[VqaModel]) -> type[VqaModel]:
    """The Auto classes find a model by its config's class, so each gets a subclass of the one that it declares."""
    declared, processor = model.config_class, processor_of(model)
    model.config_class = type(
        f"{model.__name__}Config",
        (declared,) if issubclass(declared, _OwnConfig) else (_OwnConfig, declared),
        {
            "__module__": model.__module__,
            "model_type": f"{model.__module__}:{model.__name__}",
            "class_names": (model.__name__, processor.__name__),
        },
    )
    register(model, processor)
    return model


@contextmanager
def _searching(folder: Path | None) -> Iterator[None]:
    """The `hf-vqa` program does not look in the working directory. It goes last, so that it hides no library."""
    added = [str(folder)] if folder and str(folder) not in sys.path else []
    sys.path.extend(added)
    invalidate_caches()
    try:
        yield
    finally:
        for entry in added:
            sys.path.remove(entry)
