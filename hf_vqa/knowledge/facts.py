"""Reads facts from a table, from FVQA's file or from ConceptNet's assertions, and writes them as a table."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hf_vqa.errors import InputError, Problems
from hf_vqa.files.cells import from_spreadsheet_safe, spreadsheet_safe
from hf_vqa.files.sources import Source, find_files, json_pairs, open_binary, open_text, plain_name
from hf_vqa.files.tables import read_table

logger = logging.getLogger(__name__)

_FVQA_KEYS = ("e1_label", "r", "e2_label")
_DBPEDIA_CATEGORY_RELATIONS = ("transnbhd", "subject", "broader")
_WEBCHILD_COMPARISON = re.compile(r"(\w+)#([fr])")


class Fact(NamedTuple):
    subject: str
    relation: str
    object: str


def read_facts(path: Source) -> Iterator[Fact]:
    """Streams the facts in a file, whose content tells its format. Bad rows are reported together at the end."""
    if isinstance(path, str | Path) and (Path(path).is_dir() or plain_name(path).endswith(".zip")):
        path = _only_facts_file(path)
    with open_binary(path) as stream:
        start = stream.read(2**16).removeprefix(b"\xef\xbb\xbf").lstrip()
    problems = Problems(path)
    if start.startswith(b"/a/["):
        yield from _conceptnet_facts(path, problems)
    elif start.startswith(b"{") and b'"e1_label"' in start:
        yield from _fvqa_facts(path, problems)
    else:
        yield from _table_facts(path, problems)
    problems.raise_if_any()


def write_facts(path: Path, facts: Iterable[Fact]) -> None:
    """Writes a CSV file that is safe to open in a spreadsheet, and from which `read_facts` gives the same facts."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(Fact._fields)
        writer.writerows(map(spreadsheet_safe, fact) for fact in facts)


def fvqa_fact(subject: str, relation: str, object_: str) -> Fact:
    """A readable fact from FVQA's `e1_label`, `r` and `e2_label`."""
    return Fact(_fvqa_label(subject), readable_relation(relation), _fvqa_label(object_))


def readable_relation(relation: str) -> str:
    """`/r/UsedFor` gives `UsedFor`, DBpedia's category links `BelongsTo`, and WebChild's `safe#r` `less safe than`."""
    name = relation.strip().rstrip("/").rpartition("/")[2]
    if comparison := _WEBCHILD_COMPARISON.fullmatch(name):
        adjective = comparison[1].replace("_", " ")
        return f"{_comparative(adjective)} than" if comparison[2] == "f" else f"less {adjective} than"
    name = name.rpartition("#")[2] or name
    return "BelongsTo" if name in _DBPEDIA_CATEGORY_RELATIONS else name


def _comparative(adjective: str) -> str:
    if adjective in ("good", "bad"):
        return "better" if adjective == "good" else "worse"
    if re.fullmatch(r"[^aeiou]*[aeiou][^aeiouwxy]", adjective):  # big
        return adjective + adjective[-1] + "er"
    if re.fullmatch(r"[^aeiou]*[aeiou]+[^aeiouy]+y", adjective):  # heavy
        return adjective[:-1] + "ier"
    if re.fullmatch(r"[^aeiou]*[aeiou]+[^aeiouy]+(?:(?<!l)e)?", adjective):  # fast, safe
        return adjective.removesuffix("e") + "er"
    return f"more {adjective}"


def _fvqa_label(label: str) -> str:
    return " ".join(label.strip().removeprefix("Category:").replace("_", " ").split())


def _only_facts_file(root: str | Path) -> Source:
    found = find_files(root, "all_fact_triples*.json") or find_files(root, "*.csv", "*.tsv", "*.json*", "*.xlsx")
    if len(found) != 1:
        raise InputError(f"{root}: holds {len(found)} files that could be facts. Name the file itself.")
    return found[0]


def _table_facts(path: Source, problems: Problems) -> Iterator[Fact]:
    for number, row in read_table(path, Fact._fields, problems=problems):
        cells = row["subject"], row["relation"], row["object"]
        if all(cell and isinstance(cell, str) for cell in cells):
            yield Fact(*map(from_spreadsheet_safe, cells))
        else:
            column = next(column for column in Fact._fields if not row[column] or not isinstance(row[column], str))
            problems.add(f"row {number}: the {column} {'must be one piece of text' if row[column] else 'is empty'}")


def _fvqa_facts(path: Source, problems: Problems) -> Iterator[Fact]:
    blank = 0
    for fact_id, record in json_pairs(path):
        if not isinstance(record, dict) or not all(isinstance(record.get(key), str) for key in _FVQA_KEYS):
            problems.add(f"fact {fact_id}: needs text for each of {', '.join(_FVQA_KEYS)}")
        elif all(fact := fvqa_fact(*(record[key] for key in _FVQA_KEYS))):
            yield fact
        else:
            blank += 1
    if blank:
        logger.info("%s: left out %d facts with a blank label", path, blank)


def _conceptnet_facts(path: Source, problems: Problems) -> Iterator[Fact]:
    foreign = 0
    with open_text(path) as lines:
        for number, line in enumerate(lines, 1):
            cells = line.split("\t", 4)
            if len(cells) < 4:
                if line.strip():
                    problems.add(f"row {number}: has {len(cells)} of a ConceptNet assertion's five columns")
            elif cells[2].startswith("/c/en/") and cells[3].startswith("/c/en/"):
                subject, object_ = (concept.split("/")[3].strip().replace("_", " ") for concept in cells[2:4])
                yield Fact(subject, cells[1].rpartition("/")[2], object_)
            else:
                foreign += 1
    if foreign:
        logger.info("%s: left out %d assertions that do not join two English concepts", path, foreign)
