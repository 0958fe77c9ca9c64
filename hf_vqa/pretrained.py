"""Loading and saving through transformers, with none of its chatter."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers.utils import logging

from hf_vqa.errors import InputError


@contextmanager
def quietly() -> Iterator[None]:
    """Hides the library's reports on unused towers, and its bars for weights."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda make, args, kwargs: make(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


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
