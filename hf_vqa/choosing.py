"""Choosing between DAG's answer and KM-net's, by their calibrated scores. Importing this loads no torch."""

import json
import math
import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

Answers = list[dict[str, Any]]  # one question's, best first

EVEN_ODDS = 0.5
QUESTION_WORDS = Path(__file__).with_name("starters") / "question_words.json"  # a logistic regression's weights
FACTS_UNUSED = "None of the facts fits this question, so only the photo was used."


def is_worth_asking_kmnet(question: str, from_dag: Answers, has_own_facts: bool) -> bool:
    """KM-net takes time to load, and cannot be surer of an answer than it is that the question calls for a fact."""
    log_odds = sum(_weights().get(run, 0) for run in ["", *word_runs(question)])
    return has_own_facts or (1 + math.tanh(log_odds / 2)) / 2 > (_strength(from_dag) or EVEN_ODDS)


def word_runs(question: str) -> list[str]:
    """Its words and pairs of words, once each."""
    words = ["^", *re.findall(r"\w+", question.lower()), "$"]
    return list(dict.fromkeys([*words[1:-1], *map(" ".join, pairwise(words))]))


@cache
def _weights() -> dict[str, float]:
    return json.loads(QUESTION_WORDS.read_text(encoding="utf-8"))


def chosen(from_dag: Answers, from_kmnet: Answers, has_own_facts: bool) -> Answers:
    """KM-net's answers if they rest on a fact and are surer than DAG's, and otherwise DAG's.

    With a user's own facts, KM-net may also be surer that the question needs a fact which it lacks. If DAG answers in
    spite of such facts, its best answer says so in `facts_note`.
    """
    best = from_kmnet[0]
    if _strength(from_kmnet):
        is_surer = "_K " in (best["layout"] or "") and best["score"] > _strength(from_dag)
    else:
        is_surer = has_own_facts and best["needs_facts"] * (1 - best["score"]) > max(EVEN_ODDS, _strength(from_dag))
    best, *others = from_kmnet if is_surer else from_dag
    said = {"facts": best.get("facts", []), "facts_note": None if is_surer else FACTS_UNUSED}
    return [best | said if has_own_facts else best, *others]


def _strength(answers: Answers) -> float:
    """The best answer's score, or 0 if the model declines."""
    return 0.0 if answers[0]["answer"] is None or answers[0].get("note") else answers[0]["score"]
