"""What training shows the model, and which routes it credits."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hf_vqa.knowledge.facts import Fact
from hf_vqa.knowledge.layouts import KINDS
from hf_vqa.knowledge.sentences import CPU
from hf_vqa.models.kmnet import KmNetConfig, KmNetProcessor
from hf_vqa.models.kmnet.answers import ranked_answers, sentence
from hf_vqa.models.kmnet.grammar import Node
from hf_vqa.models.kmnet.learner import gated, reaching, route_numbers, steady_clues
from hf_vqa.models.kmnet.lexicon import Lexicon
from hf_vqa.models.kmnet.memory import FactMemory
from hf_vqa.models.kmnet.parsing import best_layout
from hf_vqa.models.kmnet.plans import LayoutParse, Mention, Plan, Task, open_parse
from hf_vqa.models.kmnet.processing import DRILLS, STEP_NUMBERS, SceneLabels
from hf_vqa.models.kmnet.ranker import clue_vector
from hf_vqa.models.kmnet.reader import FactReading, FactUse
from hf_vqa.models.kmnet.retrieval import Library
from hf_vqa.models.kmnet.routes import Candidates, Router
from hf_vqa.models.kmnet.steps import Route, Step
from hf_vqa.models.kmnet.visual import EntryAttention
from hf_vqa.training.kmnet_building import question_tokenizer
from hf_vqa.vision.regions import Regions

FACTS = [("lung", "function", "breathing"), ("heart", "function", "pumping"), ("heart", "near", "lung")]
TAUGHT = Lexicon(KmNetConfig(taught_things=["lung", "heart"], taught_relations=["function", "near"]))
SCENES = KmNetConfig(scene_things=["cup", "desk", "lamp"], scene_relations=["on", "near"], fact_relations=["function"])


def library_of(facts, lexicon):
    return Library(FactMemory().with_facts(facts), lexicon, None, CPU)


def found_by_a_reader_that_understands_nothing(facts, needs_facts):
    nothing = FactReading([0.0] + [-20.0] * (len(FactUse) - 1), [0.0, 0.0], [0.0] * 3)
    reader = SimpleNamespace(read=lambda question, facts: [nothing] * len(facts))
    parse = open_parse("What does this organ accomplish?")._replace(needs_facts=needs_facts)
    return Router(library_of(facts, TAUGHT), reader, None, TAUGHT).run([parse])[0]


def credited(found, answer):
    return [it.steps[-1].fact for it, reaches in zip(found.routes, reaching(found, answer), strict=True) if reaches]


def test_a_taught_fact_gets_the_credit_for_its_object_in_any_wording():
    found = found_by_a_reader_that_understands_nothing(FACTS, 0.9)
    assert credited(found, "Pumping") == [FACTS[1]]
    assert not credited(found, "lung"), "a thing that may be seen needs no fact"
    assert not credited(found_by_a_reader_that_understands_nothing(FACTS, 0.1), "pumping")
    edited = found_by_a_reader_that_understands_nothing([("heart", "function", "beating")], 0.9)
    assert credited(edited, "beating") and not credited(edited, "pumping")


@pytest.mark.parametrize(("needs_facts", "expected"), [(0.9, True), (0.1, False)])
def test_a_fact_gets_the_credit_for_a_yes_only_if_the_question_calls_for_one(needs_facts, expected):
    step = Step(Node("ab", "K"), Fact(*FACTS[2]), "yes", {}, FactUse.YES)
    found = Candidates([Route(0, Plan(0.0, []), (step,))], np.zeros(1), needs_facts, None)
    assert reaching(found, "Yes") == [expected]


def test_a_seen_thing_is_spelt_as_the_table_spells_it():
    step = Step(Node("rb", "K"), Fact("eye", "function", "sight"), "eye", {}, FactUse.SUBJECT, ("eye",))
    found = Candidates([Route(0, Plan(0.0, []), (step,))], np.zeros(1), 1.0, None)
    (best,) = ranked_answers(found, np.array([3.0, -3.0]), Lexicon(KmNetConfig(plain_answers=["Eyes"])), 1)
    assert (best["answer"], best["facts"]) == ("Eyes", [["eye", "function", "sight"]])


@pytest.mark.parametrize("seed", range(5))
def test_a_gate_mixes_the_taught_and_the_untaught_probabilities(seed):
    rng = np.random.default_rng(seed)
    taught, untaught = rng.normal(0, 8, 7), rng.normal(0, 8, 4)

    def chances(log_odds):
        return np.pad(np.exp(log_odds) / (1 + np.exp(log_odds).sum()), (0, 7 - len(log_odds)))

    for share in (0.0, rng.random(), 1.0):
        expected = share * chances(taught) + (1 - share) * chances(untaught)
        assert chances(gated(taught, untaught, share)) == pytest.approx(expected)


@pytest.mark.parametrize(("other", "is_asked"), [("desk", True), ("the cup and", False), ("cup", False)])
def test_one_mention_is_not_taken_for_two_things(other, is_asked):
    lexicon, asked = Lexicon(SCENES), []
    sight = SimpleNamespace(run=lambda queries: [asked.append(it) or [] for it in queries], looks_at_once=8)
    task = Task(Node("ab", "I"), {"a": Mention({"cup": 0.0}), "b": Mention({other: 0.0})}, [0.0])
    parse = LayoutParse("What links the cup and the desk?", [Plan(0.0, [task])])
    Router(library_of(FACTS, lexicon), None, sight, lexicon).run([parse])
    assert bool(asked) == is_asked


@pytest.mark.parametrize(("relation", "said"), [("can't be used on", "can't be used on"), ("UsedFor", "used for")])
def test_a_sentence_keeps_the_users_words(relation, said):
    step = Step(Node("ar", "K"), Fact("wax", relation, "slate"), "slate", {})
    assert sentence(step) == f'The facts say "wax {said} slate".'


@pytest.mark.parametrize(("subject", "kept"), [("lung", {}), ("liver", {"reading": -1.0})])
def test_a_taught_facts_object_has_no_say_in_its_score(subject, kept):
    seen = {"deictic": 1, "presence": -0.5}
    step = Step(Node("ar", "K"), Fact(subject, "function", "x"), "x", seen, FactUse.OBJECT, (subject,))
    found = Candidates([Route(0, Plan(0.0, []), (step,))], clue_vector([seen, {"reading": -1.0}])[None], 1.0, None)
    numbers = [route_numbers(route, TAUGHT) for route in found.routes]
    assert steady_clues(found, numbers)[0].tolist() == clue_vector([seen, kept]).tolist()


def test_the_facts_settle_a_layout_that_the_words_leave_in_doubt():
    lexicon, relations = Lexicon(SCENES), [-9.0, 0.0]

    def plan(chance, kind, end):
        return Plan(math.log(chance), [Task(Node(kind, "K"), {end: Mention({"pumping": 0.0})}, relations)])

    parse = LayoutParse("Name the function pumping.", [plan(0.8, "ar", "a"), plan(0.2, "rb", "b")])
    other = [("pumping", "needs", "power")]
    assert str(best_layout(parse, lexicon, library_of(FACTS + other, lexicon))) == "(Q_rb_K function pumping)"
    assert str(best_layout(parse, lexicon, library_of(other, lexicon))) == "(Q_ar_K pumping function)"


def test_a_photos_other_triplets_are_drilled_too():
    processor = KmNetProcessor(question_tokenizer(["what"]), {"backbone": "pixels"})
    triplets = [("lamp", "near", "desk"), ("lamp", "unlisted", "cup")]
    processor.use_labels(Lexicon(SCENES), {"1": SceneLabels(["cup", "desk", "lamp"], triplets)})
    row = {"image_id": "1", "question": "What is the cup on?", "layout": "(Q_ar_I cup on)", "step_answers": ["desk"]}
    steps, blind = processor.encode_for_training([row, row | {"has_photo": False}])["visual_steps"]
    own, *drills = np.reshape(steps, (-1, STEP_NUMBERS)).tolist()
    assert own == [KINDS.index("ar"), True, True, 1, 1, 2] and not blind
    assert [drill[2:] for drill in drills] == [[False, 3, 2, 2]] * DRILLS


def test_training_hides_features_from_the_learnt_keys_and_not_from_the_anchors():
    torch.manual_seed(0)
    config = KmNetConfig(scene_things=["cup"], dropout=0)
    attention = EntryAttention(config, Lexicon(config))
    attention.anchors.normal_()
    regions = Regions(torch.randn(1, 4, 768), torch.rand(1, 4, 4), torch.ones(1, 4, dtype=torch.bool))
    noisy, clean, again = attention(regions), attention.eval()(regions), attention(regions)
    assert torch.equal(clean.keys, again.keys) and not torch.allclose(noisy.keys, clean.keys)
    assert torch.equal(noisy.cosines, clean.cosines)
