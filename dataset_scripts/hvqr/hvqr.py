"""HVQR: the builder class, and a script that does what `hf-vqa prepare hvqr` does."""

import sys

from hf_vqa.cli.main import main
from hf_vqa.data.builders.classes import HvqrBuilder

__all__ = ["HvqrBuilder"]

if __name__ == "__main__":
    sys.exit(main(["prepare", "hvqr", *sys.argv[1:]]))
