"""Loading and saving through transformers: with none of its chatter, once, and one thread at a time."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import wraps
from threading import RLock
from typing import Any, TypeVar, cast

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers.utils import logging

from hf_vqa.errors import InputError
from hf_vqa.recent import Recent

Loader = TypeVar("Loader", bound=Callable[..., Any])
# While it loads, transformers changes torch's default dtype and initialisers for the whole process.
_loading_lock = RLock()


def loaded_once(size: int) -> Callable[[Loader], Loader]:
    """Like `lru_cache`, but threads that miss together wait for one call in place of each making its own."""

    def decorate(load: Loader) -> Loader:
        loaded: Recent[tuple, Any] = Recent(size)

        @wraps(load)
        def shared(*given: Hashable) -> Any:
            # "cuda" and "cuda:0" are one device.
            arguments = tuple(torch.empty(0, device=it).device if isinstance(it, torch.device) else it for it in given)
            if (value := loaded.get(arguments)) is None:
                with _loading_lock:
                    if (value := loaded.get(arguments)) is None:
                        value = loaded[arguments] = load(*arguments)
            return value

        shared.cache_clear = loaded.clear  # type: ignore[attr-defined]
        return cast(Loader, shared)

    return decorate


@contextmanager
def quietly() -> Iterator[None]:
    """Hides the library's reports on unused towers, and its bars for weights."""
    with _loading_lock:  # the settings are the process's, so a second thread would later restore the silence
        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda make, args, kwargs: make(*args, **kwargs | {"disable": True}))
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            logging.set_tqdm_hook(hook)


def load_network(kind: Any, dtype: torch.dtype, **options: Any) -> Any:
    """Casts after loading. Given the dtype, transformers makes it the default for threads that are answering too."""
    return kind.from_pretrained(**options, dtype=torch.get_default_dtype(), use_safetensors=True).to(dtype)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turns a failure to load into one message."""
    try:
        with quietly():
            yield
    except InputError:
        raise
    except (OSError, ValueError, TypeError, ImportError, SafetensorError, StrictDataclassError) as error:
        raise InputError(f"{name}: cannot be loaded ({str(error).strip().splitlines()[0]})") from error
