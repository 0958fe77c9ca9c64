"""VQA v2: the builder class, and a script that does what `hf-vqa prepare vqa-v2` does."""

import sys

from hf_vqa.cli.main import main
from hf_vqa.data.builders.classes import VqaV2Builder

__all__ = ["VqaV2Builder"]

if __name__ == "__main__":
    sys.exit(main(["prepare", "vqa-v2", *sys.argv[1:]]))
