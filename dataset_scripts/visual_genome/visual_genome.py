"""Visual Genome concepts: the builder class, and a script that does what `hf-vqa prepare visual-genome` does."""

import sys

from hf_vqa.cli.main import main
from hf_vqa.data.builders.classes import VisualGenomeBuilder

__all__ = ["VisualGenomeBuilder"]

if __name__ == "__main__":
    sys.exit(main(["prepare", "visual-genome", *sys.argv[1:]]))
