"""FVQA: the builder class, and a script that does what `hf-vqa prepare fvqa` does."""

import sys

from hf_vqa.cli.main import main
from hf_vqa.data.builders.classes import FvqaBuilder

__all__ = ["FvqaBuilder"]

if __name__ == "__main__":
    sys.exit(main(["prepare", "fvqa", *sys.argv[1:]]))
