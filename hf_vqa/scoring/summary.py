"""The streaming scores that evaluation, training and reports share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from zlib import crc32

from hf_vqa.errors import InputError
from hf_vqa.scoring.calibration import Calibration
from hf_vqa.scoring.intervals import interval_from_totals
from hf_vqa.scoring.sentences import sentence_score
from hf_vqa.scoring.triplets import TripletScores, triplet_scores
from hf_vqa.scoring.vqa import OFFICIAL_REFERENCES, official_and_normalised, score_under
from hf_vqa.text.normalisation import canonical_answer, lenient_answer, normalise_answer

# Images are hashed into this many blocks, and the blocks are resampled. One image's questions still move together,
# and memory does not grow with the number of images.
IMAGE_BLOCKS = 2_048

Record = Mapping[str, Any]


class RowScores(NamedTuple):
    """One answer's scores from 0 to 1, strictest first.

    >>> row_scores({"answer": "dog"}, "the dog")
    RowScores(accuracy=0.0, normalised=1.0, lenient=1.0)
    """

    accuracy: float
    normalised: float
    lenient: float


def row_scores(row: Record, answer: str | None) -> RowScores:
    """The scores of `answer` to a prepared row, from 0 to 1. No answer is a wrong answer.

    Ten lower-case references, as VQA has, get the official score. Any others are compared in canonical form, so that
    a table's `Yes` matches a model's `yes`. Each of the three scores is at least the one before it.
    """
    references = row.get("answers") or [row.get("answer")]
    if references[0] is None:
        raise InputError(f"question {row.get('question_id')} has no reference answer, so it cannot be scored")
    if not answer or answer.isspace():
        return RowScores(0.0, 0.0, 0.0)
    if len(references) == OFFICIAL_REFERENCES and (joined := "".join(references)) == joined.lower():
        accuracy, normalised = official_and_normalised(answer, references)
    else:
        accuracy = score_under(canonical_answer, answer, references)
        normalised = 1.0 if accuracy == 1 else max(accuracy, score_under(normalise_answer, answer, references))
    lenient = 1.0 if normalised == 1 else max(normalised, score_under(lenient_answer, answer, references))
    if lenient < 1:
        lenient = max(lenient, sentence_score(answer, references, row.get("question") or ""))
    return RowScores(accuracy, normalised, lenient)


def row_score(row: Record, answer: str | None) -> float:
    """The score of one row whose mean is `accuracy`."""
    return row_scores(row, answer).accuracy


def image_block(row: Record, position: int) -> int:
    """The block that a row is resampled with. A row with no image is an image of its own."""
    image = row.get("image_id")
    return crc32(str(position if image is None else image).encode()) % IMAGE_BLOCKS


class _Tally:
    """The running totals of the rows that share all their types."""

    def __init__(self) -> None:
        self.blocks: defaultdict[int, list[float]] = defaultdict([0.0, 0].copy)  # summed score, questions
        self.triplets = [0.0] * len(TripletScores._fields)
        self.rows_with_facts = 0


class Summary:
    """Takes one row and its prediction at a time. Every figure of the result is in percent.

    >>> summary = Summary()
    >>> summary.add({"answer": "Yes"}, {"answer": "yes"}), summary.add({"answer": "2"}, {"answer": "3"})
    (1.0, 0.0)
    >>> summary.result()["accuracy"]
    50.0
    """

    def __init__(self) -> None:
        self._tallies: defaultdict[tuple[Any, ...], _Tally] = defaultdict(_Tally)
        self._calibration = Calibration()
        self._count = self._grouped = self._right_groups = 0
        self._normalised = self._lenient = 0.0
        self._facts_predicted = False

    def add(self, row: Record, prediction: Record) -> float:
        """Counts `prediction` (`answer`, and optionally `score`, `group` and `facts`), and returns its score."""
        accuracy, normalised, lenient = row_scores(row, prediction.get("answer"))
        if (confidence := prediction.get("score")) is not None:
            self._calibration.add(confidence, accuracy)
        self._count += 1
        self._normalised += normalised
        self._lenient += lenient
        tally = self._tallies[
            row.get("answer_type"), row.get("question_type"), row.get("qtype"), row.get("uses_knowledge")
        ]
        block = tally.blocks[image_block(row, self._count)]
        block[0] += accuracy
        block[1] += 1
        if (group := prediction.get("group")) is not None and row.get("group") is not None:
            self._grouped += 1
            self._right_groups += group == row["group"]
        if facts := row.get("facts"):
            predicted = prediction.get("facts")
            self._facts_predicted |= predicted is not None
            tally.rows_with_facts += 1
            for position, score in enumerate(triplet_scores(predicted, facts) if predicted else ()):
                tally.triplets[position] += score
        return accuracy

    def result(self) -> dict[str, Any]:
        """The scores so far, ready for JSON. A figure or breakdown whose inputs were never seen is left out."""
        if not self._count:
            raise InputError("there are no rows to score")
        result = self._figures(self._tallies.values())
        result["normalised_accuracy"] = 100 * self._normalised / self._count
        result["lenient_accuracy"] = 100 * self._lenient / self._count
        if self._grouped:
            result["group_accuracy"] = 100 * self._right_groups / self._grouped
        if (error := self._calibration.error()) is not None:
            result["calibration_error"] = 100 * error
            result["calibration_curve"] = [
                {**point, "confidence": 100 * point["confidence"], "accuracy": 100 * point["accuracy"]}
                for point in self._calibration.curve()
            ]
        parts: defaultdict[str, defaultdict[str, list[_Tally]]] = defaultdict(lambda: defaultdict(list))
        for types, tally in self._tallies.items():
            for breakdown, label in breakdown_labels(*types).items():
                parts[breakdown][label].append(tally)
        for breakdown, tallies in sorted(parts.items()):
            result[breakdown] = {label: self._figures(tallies[label]) for label in sorted(tallies)}
        return result

    def _figures(self, tallies: Iterable[_Tally]) -> dict[str, Any]:
        merged = _Tally()
        for tally in tallies:
            for number, (total, count) in tally.blocks.items():
                block = merged.blocks[number]
                block[0] += total
                block[1] += count
            merged.triplets = [ours + theirs for ours, theirs in zip(merged.triplets, tally.triplets, strict=True)]
            merged.rows_with_facts += tally.rows_with_facts
        totals, counts = zip(*merged.blocks.values(), strict=True)
        figures = {
            "accuracy": 100 * sum(totals) / sum(counts),
            "interval": [100 * end for end in interval_from_totals(totals, counts)],
            "count": sum(counts),
        }
        if self._facts_predicted and merged.rows_with_facts:
            means = [100 * total / merged.rows_with_facts for total in merged.triplets]
            figures["triplets"] = {**TripletScores(*means)._asdict(), "count": merged.rows_with_facts}
        return figures


def breakdown_labels(
    answer_type: str | None, question_type: str | None, qtype: int | None, uses_knowledge: bool | None
) -> dict[str, str]:
    """The part of each breakdown that a question of these types falls in."""
    knowledge = None if uses_knowledge is None else "knowledge" if uses_knowledge else "no knowledge"
    labels = {
        "by_answer_type": answer_type,
        "by_question_type": question_type,
        "by_qtype": qtype,
        "by_knowledge": knowledge,
        "by_qtype_and_knowledge": None if qtype is None or knowledge is None else f"{qtype}, {knowledge}",
    }
    return {breakdown: str(label) for breakdown, label in labels.items() if label is not None}
