"""The evaluation report: one HTML file that needs no other, and runs no script."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hf_vqa import __version__
from hf_vqa.concepts.label_space import YES_NO_GROUP
from hf_vqa.errors import InputError
from hf_vqa.files.outputs import OutputFile
from hf_vqa.models.base import VqaModel
from hf_vqa.report.charts import calibration_chart, coverage_chart, sharing_chart
from hf_vqa.report.evidence import Mark, answer_marks, picture_uri, reduced_photo, templates
from hf_vqa.report.findings import OUTCOMES, Findings, ScoredRow
from hf_vqa.runtime.scores import withheld

MATRIX_GROUPS = 15
EXAMPLE_SIDE = 360
SHOWN_THRESHOLDS = (None, 0, 0.3, 0.5, 0.7, 0.9)
BREAKDOWNS = {
    "by_answer_type": "By answer type",
    "by_question_type": "By question type",
    "by_qtype": "By HVQR question type",
    "by_knowledge": "By need for knowledge",
    "by_qtype_and_knowledge": "By HVQR question type and need for knowledge",
    "by_group": "By concept group",
    "diagnosis": "Each part of the model alone",
}


def report_file(path: str | Path, overwrite: bool = False) -> OutputFile:
    return OutputFile(Path(path), "report", overwrite, rb"split\. Made by hf_vqa \d")


def write_report(file: OutputFile, name: str, model: VqaModel, result: dict[str, Any], findings: Findings) -> None:
    """`result` is what `evaluate` returned while `findings` observed it. `name` is the model's, for the title."""
    result = result | {"by_group": {group: summary.result() for group, summary in findings.by_group.items()}}
    groups = sorted(findings.confusion, key=lambda group: -findings.confusion[group].total())
    curve, coverage = result.get("calibration_curve"), findings.coverage.curve()
    page = templates.get_template("report.html").render(
        name=name,
        kind=model.config.model_type,
        version=__version__,
        result=result,
        breakdowns={title: result[key] for key, title in BREAKDOWNS.items() if len(result.get(key, ())) > 1},
        confusion=findings.confusion,
        groups=groups[:MATRIX_GROUPS],
        sharing=_sharing(model, groups),
        calibration=curve and calibration_chart(curve),
        boxes=findings.boxes.result(),
        coverage=coverage_chart(coverage),
        thresholds=[point for point in reversed(coverage) if point.threshold in SHOWN_THRESHOLDS],
        outcomes=[
            {"name": outcome, "meaning": meaning, "count": count, "examples": map(_shown, findings.examples[outcome])}
            for outcome, meaning in OUTCOMES.items()
            if (count := findings.outcomes[outcome])
        ],
    )
    with file.writing() as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _sharing(model: VqaModel, commonest: list[str]) -> dict[str, Any] | None:
    """Of a taught model's latest round. One that was never taught has no networks."""
    if getattr(model.config, "recognizer", None) != "shared" or not model.networks:
        return None
    rows = dict(zip(model.label_space.groups, model.networks[-1].recognizer.sharing_weights().tolist(), strict=True))
    rows = {group: rows[group] for group in [*commonest, *rows] if group != YES_NO_GROUP}  # it shares nothing
    weights = np.array(list(rows.values()))
    can_map = len(rows) > 2 and np.ptp(weights, axis=0).any()
    return {"rows": list(rows.items())[:MATRIX_GROUPS], "map": can_map and sharing_chart(list(rows), weights)}


def _shown(example: ScoredRow) -> dict[str, Any]:
    row, (answer,) = example.row, withheld([example.answer], 0, force_answer=False)  # as a user would get it
    marks = []
    for column, label in [("box", "given"), ("target_box", "truth")]:
        if row.get(column):
            marks.append(Mark.around(row[column], label, "#374151"))
    marks += [] if row.get("box") else answer_marks(answer)
    photo = None
    if row.get("image") and row.get("photo_root"):
        with suppress(InputError):  # with imported features the photos may be absent, and the page then says so
            photo = picture_uri(reduced_photo(Path(row["photo_root"], row["image"]), EXAMPLE_SIDE)[0])
    return {"row": row, "answer": answer, "photo": photo, "marks": marks}
