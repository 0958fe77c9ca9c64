"""VQA-CP v2: the builder class, and a script that does what `hf-vqa prepare vqa-cp` does."""

import sys

from hf_vqa.cli.main import main
from hf_vqa.data.builders.classes import VqaCpBuilder

__all__ = ["VqaCpBuilder"]

if __name__ == "__main__":
    sys.exit(main(["prepare", "vqa-cp", *sys.argv[1:]]))
