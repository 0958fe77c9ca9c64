"""Whether a model's confidence can be read as its chance of being right."""

from typing import TypedDict

from hf_vqa.errors import InputError

BINS = 10
_ROUNDING = 1e-2  # half-precision probabilities can sum to a little over 1


class CalibrationBin(TypedDict):
    """One point of a reliability curve: the means of the answers in one bin of confidence."""

    confidence: float
    accuracy: float
    count: int


class Calibration:
    """Streams answers into ten equal bins of confidence. Every value is from 0 to 1.

    Its error is the expected calibration error of Naeini et al. 2015.

    >>> calibration = Calibration()
    >>> calibration.add(confidence=0.75, score=1)
    >>> calibration.error()
    0.25
    """

    def __init__(self) -> None:
        self._counts = [0] * BINS
        self._confidences = [0.0] * BINS
        self._scores = [0.0] * BINS

    def add(self, confidence: float, score: float) -> None:
        if not 0 <= confidence <= 1 + _ROUNDING:
            raise InputError(f"a confidence must be from 0 to 1, and {confidence} is not")
        position = min(int(confidence * BINS), BINS - 1)
        self._counts[position] += 1
        self._confidences[position] += confidence
        self._scores[position] += score

    def curve(self) -> list[CalibrationBin]:
        """The reliability curve: mean confidence and mean score of each bin that holds answers."""
        return [
            {"confidence": confidence / count, "accuracy": score / count, "count": count}
            for count, confidence, score in zip(self._counts, self._confidences, self._scores, strict=True)
            if count
        ]

    def error(self) -> float | None:
        """The expected calibration error: the bins' gaps, weighted by size. None before any answer is added."""
        gaps = (abs(confidence - score) for confidence, score in zip(self._confidences, self._scores, strict=True))
        return sum(gaps) / sum(self._counts) if any(self._counts) else None
