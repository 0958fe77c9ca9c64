import sys

from hf_vqa.cli.main import main

sys.exit(main())
