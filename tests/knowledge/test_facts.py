import gzip
import json
from zipfile import ZipFile

import pytest

from hf_vqa.errors import InputError
from hf_vqa.knowledge.facts import read_facts, readable_relation

FVQA = {
    "conceptnet/e/1": {"KB": "conceptnet", "e1_label": "A kettle", "r": "/r/UsedFor", "e2_label": "boiling"},
    "dbpedia/2": {"e1_label": "Kettle", "r": "http://purl.org/dc/terms/subject", "e2_label": "Category:Tea_ware"},
}
FVQA_FACTS = [("A kettle", "UsedFor", "boiling"), ("Kettle", "BelongsTo", "Tea ware")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("facts.csv", "\ufeffMy facts\r\nObject;Relation;Subject\r\n\r\n007;part number;NA\r\n"),
        ("facts.jsonl", '{"subject": "NA", "relation": "part number", "object": "007"}\n'),
        ("facts.json", '[{"subject": "NA", "relation": "part number", "object": "007"}]'),
    ],
)
def test_a_table_keeps_its_wording(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert list(read_facts(tmp_path / name)) == [("NA", "part number", "007")]


def test_bad_rows_are_reported_together(tmp_path):
    (tmp_path / "facts.csv").write_text("subject,relation,object\ncup,,desk\ncup,on,desk\ncup,on,\n")
    with pytest.raises(InputError, match=r"(?s)facts\.csv.*row 2: the relation is empty.*row 4: the object is empty"):
        list(read_facts(tmp_path / "facts.csv"))


def test_fvqa_is_read_plain_or_in_its_zip(tmp_path):
    (tmp_path / "renamed.json").write_text(json.dumps(FVQA))
    with ZipFile(tmp_path / "release.zip", "w") as archive:
        archive.writestr("release/all_fact_triples_release.json", json.dumps(FVQA))
        archive.writestr("release/all_qs_dict_release.json", "{}")
    assert list(read_facts(tmp_path / "renamed.json")) == list(read_facts(tmp_path / "release.zip")) == FVQA_FACTS


def test_conceptnet_keeps_the_english_assertions(tmp_path):
    edges = [
        ("/r/AtLocation", "/c/en/tea_cup/n/wikt/en_1", "/c/en/shelf"),
        ("/r/dbpedia/genre", "/c/en/band", "/c/en/jazz/n"),
        ("/r/Synonym", "/c/en/cup", "/c/enm/cuppe"),
        ("/r/ExternalURL", "/c/en/cup", "http://example.org/cup"),
    ]
    lines = "".join("\t".join([f"/a/[{','.join(edge)}]", *edge, '{"weight": 1.0}\n']) for edge in edges)
    (tmp_path / "assertions.csv.gz").write_bytes(gzip.compress(lines.encode()))
    expected = [("tea cup", "AtLocation", "shelf"), ("band", "genre", "jazz")]
    assert list(read_facts(tmp_path / "assertions.csv.gz")) == expected


def test_webchild_comparisons_become_english():
    relations = ["big#f", "heavy#f", "safe#f", "slow#f", "good#f", "expensive#f", "stable#f", "safe#r"]
    expected = ["bigger", "heavier", "safer", "slower", "better", "more expensive", "more stable", "less safe"]
    assert [readable_relation(relation) for relation in relations] == [f"{word} than" for word in expected]
