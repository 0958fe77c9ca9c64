"""Opening the weights that format 1 stored, in models and in checkpoints. Only their names and order have changed."""

import re
from collections.abc import Iterable

_NORMALISED = r"^(attend_regions|attend_question|attention_score|fuse_regions|fuse_question|hidden\.0|slot_output)\."
RENAMED = {
    "dag": {
        r"^grounding\.": "networks.0.grounding.attention.",
        r"^(centring|question_encoder|fuse_regions|fuse_question|matching)\.": r"networks.0.grounding.\1.",
        r"^(group_output|recognizer|yes_no|anchoring)\.": r"networks.0.\1.",
    },
    "bottom-up": {
        _NORMALISED + "weight$": r"\1.parametrizations.weight.original1",
        _NORMALISED + "gain$": r"\1.parametrizations.weight.original0",
    },
    "mac": {r"recurrence\.(\w+)_reverse$": r"backwards.\1"},
}


def current_name(model_type: str, name: str) -> str:
    for pattern, replacement in RENAMED.get(model_type, {}).items():
        name = re.sub(pattern, replacement, name)
    return name


def in_first_order(names: Iterable[str]) -> list[str]:
    """Today's names of tensors in format 1's order, by which its checkpoints number the optimizer's moments."""
    ordered = sorted(names, key=lambda name: 2 if ".anchoring." in name else int(".matching." in name))
    for at, name in enumerate(ordered):
        if name.endswith(".original1"):  # the direction came before the bias and the gain
            ordered[at - 2 : at + 1] = name, *ordered[at - 2 : at]
    return ordered
