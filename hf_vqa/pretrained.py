"""Loading other people's pretrained models, quietly and without pickles."""

from collections.abc import Iterator
from contextlib import contextmanager

from transformers.utils import logging

from hf_vqa.errors import InputError


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Hides the library's reports on unused towers and its weight bars, and turns a failure into one message."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"{name}: cannot be loaded ({str(error).strip().splitlines()[0]})") from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
