"""The entry file for `evaluate.load("metrics/vqa_accuracy")`."""

# The loader takes the first metric class that it finds here, so the base class must not be imported by name.
import hf_vqa.scoring.modules


class VqaAccuracy(hf_vqa.scoring.modules.VqaAccuracy):
    pass
