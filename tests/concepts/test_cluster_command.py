import gzip
import json

import pytest

from hf_vqa.cli.main import main
from hf_vqa.concepts.word_vectors import read_glove
from hf_vqa.concepts.wordnet import STANDARD_FOLDER, WordNet
from hf_vqa.errors import InputError

KINDS = {
    "color": ["red", "blue", "green", "pink", "orange"],
    "fruit": ["apple", "pear", "plum", "orange", "kiwi"],
    "animal": ["cat", "dog", "cow", "goat"],
    **{f"kind{kind}": [f"w{kind}x{word}" for word in range(12)] for kind in range(3)},
}
WORDS = list(dict.fromkeys(word for words in KINDS.values() for word in words))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Answers, a GloVe file in which "kiwi" lies among the animals, and a WordNet that knows better."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "answers.json").write_text(json.dumps([*WORDS, "Yes", "dogs"]))
    with (tmp_path / "glove.txt").open("w") as glove:
        for word in WORDS:
            home = "animal" if word == "kiwi" else next(kind for kind in KINDS if word in KINDS[kind])
            nudge = "fruit" if word in ("kiwi", "orange") else None
            print(word, *(1.0 * (kind == home) + 0.2 * (kind == nudge) for kind in KINDS), file=glove)
    data, senses = ["  1 The licence"], {}
    for kind, words in KINDS.items():
        root = f"{len(data):08}"
        data.append(f"{root} 03 n 01 {kind} 0 000 | a root")
        for word in words:
            senses.setdefault(word, []).append(f"{len(data):08}")
            data.append(f"{len(data):08} 03 n 01 {word} 0 001 @ {root} n 0000 | a gloss")
    index = [f"{word} n {len(found)} 1 @ {len(found)} 0 {' '.join(found)}" for word, found in senses.items()]
    (tmp_path / "wordnet").mkdir()
    for name, lines in {"data.noun": data, "index.noun": index, "data.adj": [], "index.adj": []}.items():
        (tmp_path / "wordnet" / name).write_text("\n".join(lines))
    return tmp_path


def cluster(folder, options=""):
    assert main(f"cluster answers.json --out groups.json {options}".split()) == 0
    return json.loads((folder / "groups.json").read_text())


def holding(groups, concept):
    return [name.partition(" like ")[0] for name, concepts in groups.items() if concept in concepts]


@pytest.mark.parametrize("content", ['["Red", "blue", 2, "", "dog"]', '{"Red": 9, "blue": 1, "2": 4, "dog": 0.5}'])
def test_a_list_or_counts_get_the_curated_groups(folder, capsys, content):
    (folder / "answers.json").write_text(content)
    assert cluster(folder) == {"number": ["2"], "color": ["red", "blue"], "animal": ["dog"]}
    assert capsys.readouterr().out == "4 concepts in 3 groups: groups.json\n"


def test_a_base_is_kept_and_added_to(folder):
    (folder / "answers.json").write_text('["teal"]')
    (folder / "groups.json").write_text('{"paint": ["red", "blue"]}')
    assert cluster(folder, "--base groups.json") == {"paint": ["red", "blue", "teal"]}


def test_wordnet_moves_a_misfit_of_k_means_and_names_the_groups(folder):
    rough = cluster(folder, "--groups 7 --glove glove.txt --no-wordnet")
    assert rough["like cat"] == ["cat", "cow", "dog", "dogs", "goat", "kiwi"]
    checked = cluster(folder, "--groups 7 --glove glove.txt --wordnet wordnet")
    assert len(checked) == 7
    assert checked["yes/no"] == ["yes", "no"]
    assert checked["fruit like apple"] == ["apple", "kiwi", "pear", "plum"]
    assert holding(checked, "orange") == ["color"]


def test_only_a_word_with_two_senses_joins_two_groups(folder):
    groups = cluster(folder, "--groups 7 --glove glove.txt --wordnet wordnet --multi-group")
    assert [word for word in WORDS if len(holding(groups, word)) != 1] == ["orange"]
    assert sorted(holding(groups, "orange")) == ["color", "fruit"]


def test_the_random_control_keeps_sizes_and_follows_its_seed(folder):
    options = "--groups 7 --glove glove.txt --no-wordnet"
    real, control = cluster(folder, options), cluster(folder, f"{options} --random")
    assert list(map(len, control.values())) == list(map(len, real.values()))
    assert {word for group in control.values() for word in group} == {*WORDS, "dogs", "yes", "no"}
    assert [group for group in control.values() if group in real.values()] == [["yes", "no"]]
    assert control == cluster(folder, f"{options} --random") != cluster(folder, f"{options} --random --seed 1")


def test_answers_that_glove_lacks_are_kept(folder):
    (folder / "answers.json").write_text('["red", "dark red", "cat", "zither"]')
    groups = cluster(folder, "--groups 3 --glove glove.txt --no-wordnet")
    assert list(groups.values()) == [["zither"], ["dark red", "red"], ["cat"]]


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        ('{"color": ["red"]}', "", "must be a list of answers"),
        ('["red", true]', "", "item 2 is True"),
        ('[""]', "", "holds no answers"),
        ('["red"]', "--glove glove.txt", "--glove needs --groups"),
        ('["red"]', "--groups 1 --base x", "cannot be used together"),
        ('["red"]', "--seed -1", "--seed must be"),
        ('["red"]', "--out answers.json", "would overwrite the answers"),
        ('["red", "yes"]', "--groups 5 --no-wordnet", "can form 2 to 2 groups"),
        ('["red"]', "--groups 1 --wordnet nowhere", "apt-get install wordnet-base"),
        ('["zither"]', "--groups 1 --no-wordnet --glove glove.txt", "none of the answers' words"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(folder, capsys, answers, options, message):
    (folder / "answers.json").write_text(answers)
    assert main(f"cluster answers.json --out groups.json {options}".split()) == 1
    assert message in capsys.readouterr().err
    assert not (folder / "groups.json").exists()


def test_a_damaged_wordnet_is_reported(folder):
    (folder / "wordnet" / "data.noun").write_text("")
    with pytest.raises(InputError, match="damaged at the entry for 'cat'"):
        WordNet(folder / "wordnet").senses("cat")


@pytest.mark.skipif(not (STANDARD_FOLDER / "data.noun").exists(), reason="needs wordnet-base")
def test_the_real_wordnet_knows_plurals_compounds_and_adjectives():
    wordnet = WordNet(STANDARD_FOLDER)
    for phrase, root in {"geese": "bird", "hot dog": "food", "toy zebra": "animal", "tiny": "size"}.items():
        assert root in {wordnet.name(synset) for sense in wordnet.senses(phrase) for synset in sense}


def test_glove_is_read_with_a_header_gzip_and_entries_that_hold_spaces(tmp_path):
    text = "\ufeff4 2\r\nthe 1 2\r\nat name@domain.com 5 5\r\nat -0.5 1e-1\r\n\r\ncafé 3 4\r\n"
    (tmp_path / "glove.gz").write_bytes(gzip.compress(text.encode()))
    vectors = read_glove(tmp_path / "glove.gz", ["at", "café", "4", "absent"])
    assert {word: list(vector) for word, vector in vectors.items()} == {
        "at": pytest.approx([-0.5, 0.1]),
        "café": [3, 4],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("the 1 2\ncat 1\n", "line 2"),
        ("the 1 2\ncat 1 nan", "line 2"),
        ("not glove", "line 1"),
        ("", "no word vectors"),
    ],
)
def test_a_faulty_glove_file_names_its_line(tmp_path, text, message):
    (tmp_path / "glove.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_glove(tmp_path / "glove.txt", ["cat"])
