"""The entry file for `evaluate.load("metrics/gqa")`."""

# The loader takes the first metric class that it finds here, so the base class must not be imported by name.
import hf_vqa.scoring.modules


class Gqa(hf_vqa.scoring.modules.Gqa):
    pass
