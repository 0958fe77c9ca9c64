"""The one row schema. Every source yields it, so nothing downstream knows a dataset by name."""

import pyarrow as pa

_TEXTS = pa.list_(pa.string())
_BOX = pa.list_(pa.float32())  # x1, y1, x2, y2, as fractions of the photo's width and height

ROW_SCHEMA = pa.schema(
    [
        ("question_id", pa.string()),
        ("image_id", pa.string()),
        ("image", pa.string()),  # relative to the dataset's photo folder, with forward slashes; null with no photo
        ("question", pa.string()),
        ("answer", pa.string()),  # null where the source withholds it
        ("answers", _TEXTS),  # every reference answer: one, VQA's ten, or none
        ("question_type", pa.string()),
        ("answer_type", pa.string()),  # "yes/no", "number" or "other"
        ("group", pa.string()),  # the answer's concept group
        ("box", _BOX),  # a region given as input, in the concept recognition task
        ("target_box", _BOX),  # the region that the question is about: a grounding target, never an input
        ("qtype", pa.int8()),  # HVQR's question type, 0 to 6
        ("uses_knowledge", pa.bool_()),
        ("layout", pa.string()),
        ("step_answers", _TEXTS),  # the answer of each query in the layout, innermost first
        ("facts", pa.list_(_TEXTS)),  # supporting [subject, relation, object] triplets, in chain order
        ("choices", _TEXTS),  # the answers to choose from; null for an open question
    ]
)
