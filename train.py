"""`hf-vqa train` as a script, for `accelerate launch train.py --data DIR --out DIR`."""

import sys

from hf_vqa.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
