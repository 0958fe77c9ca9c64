"""The entry file for `evaluate.load("metrics/triplet_recall")`."""

# The loader takes the first metric class that it finds here, so the base class must not be imported by name.
import hf_vqa.scoring.modules


class TripletRecall(hf_vqa.scoring.modules.TripletRecall):
    pass
