"""GQA: the builder class, and a script that does what `hf-vqa prepare gqa` does."""

import sys

from hf_vqa.cli.main import main
from hf_vqa.data.builders.classes import GqaBuilder

__all__ = ["GqaBuilder"]

if __name__ == "__main__":
    sys.exit(main(["prepare", "gqa", *sys.argv[1:]]))
