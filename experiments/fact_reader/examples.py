"""Made-up questions about made-up tables, each with the facts that answer it and with facts that nearly do."""

import random
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from relations import (
    THINGS,
    VALUES,
    WORDINGS,
    Meaning,
    inflected,
    is_held_out,
    lines,
    listed,
    literal_predicate,
    meanings,
    plain,
)

from hf_vqa.knowledge.facts import Fact, read_facts
from hf_vqa.models.kmnet.grammar import Node, Shape
from hf_vqa.models.kmnet.reader import FactUse, SeenEnd
from hf_vqa.starters import starter_folder
from hf_vqa.text.inflection import plural

SCENE_RELATIONS = WORDINGS["scene places"] + WORDINGS["scene actions"]
GROUPS = {"animal": "animal", "plant": "plant", "food": "food", "drink": "food", "vehicle": "vehicle"}
GROUPS |= {"place": "place", "furniture": "furniture", "instrument": "instrument", "clothing": "clothing"}
OPPOSITES = {"safe for": "not safe for", "not safe for": "safe for", "likes": "dislikes", "dislikes": "likes"}
# A thing may have many of these, so one that the table does not list is unknown, and not denied.
OPEN_ENDED = {"used for", "is a", "has", "can", "AtLocation", "contains", "allergen", "allergic to", "hazard"}
OPEN_ENDED |= {*OPPOSITES, "symptom", "afraid of", "goes well with"}
COMMONEST = {
    "stored in",
    "belongs to",
    "looked after by",
    "supplied by",
    "costs",
    "used for",
    "aisle",
    "needs",
    "eats",
}
ABOUT_PARTIES = ("phone", "email", "based in", "opens at", "closes at", "manager", "shift", "job title", "team")
# The starter's own facts stand beside every table, and answer only questions of their own meaning.
EVERYDAY = [
    fact for fact in read_facts(starter_folder("starter-kmnet") / "facts.csv") if fact.relation != "ReceivesAction"
]
EVERYDAY_MEANINGS = {"UsedFor": ("used for", "can"), "MadeOf": ("made of", "contains"), "IsA": ("is a",)}
EVERYDAY_MEANINGS |= {"HasA": ("has", "contains"), "CapableOf": ("can", "used for"), "AtLocation": ("AtLocation",)}
EVERYDAY_MEANINGS |= {"HasProperty": ("colour", "size", "tastes"), "PartOf": ("part of",), "CreatedBy": ("made by",)}
EVERYDAY_MEANINGS |= {"Desires": ("likes", "eats")}
MIRRORED = {FactUse.OBJECT: FactUse.SUBJECT, FactUse.INNER_OBJECT: FactUse.INNER_SUBJECT}
MIRRORED |= {second: first for first, second in MIRRORED.items()}
MIRRORED_END = {SeenEnd.SUBJECT: SeenEnd.OBJECT, SeenEnd.OBJECT: SeenEnd.SUBJECT}


class Pair(NamedTuple):
    """A fact, and what it does for the question. None stands for "either"."""

    fact: Fact
    use: FactUse = FactUse.NOTHING
    is_unnamed: bool | None = None
    seen: SeenEnd | None = None


@dataclass
class Example:
    question: str
    shape: Shape | None  # None for a question about the photo that no layout answers
    pairs: list[Pair]
    is_unnamed: bool = False
    scene_relation: str | None = None  # of its query on the photo
    scene_names: list[str] = field(default_factory=list)  # the entities that this query is given


class Thing(NamedTuple):
    names: list[str]  # the table's comes first
    kind: str


def statement(predicate: str, is_negated: bool = False) -> str:
    """ "needs Y" from "does need Y"."""
    verb, rest = predicate.split(" ", 1)
    if is_negated:
        return f"{verb} not {rest}"
    return inflected(rest, "VBZ") if verb == "does" else predicate


def put(frame: str, **slots: str) -> str:
    return re.sub(r"\b[A-Z]\b", lambda found: slots.get(found[0], found[0]), frame)


class Writer:
    """Writes examples from the meanings and things that are for training, or from those held out of it."""

    def __init__(self, seed: int, held_out: bool | None) -> None:
        self.rng = random.Random(seed)
        self.all_meanings = meanings()
        self.by_topic = {meaning.topic: meaning for meaning in self.all_meanings}
        self.meanings = [it for it in self.all_meanings if held_out in (None, is_held_out(it.topic))]
        whole = {listed(line.split("|")[0])[0] for line in lines("relations.txt")}
        self.weights = [14 if it.topic in COMMONEST else 4 if it.topic in whole else 1 for it in self.meanings]
        self.things = [
            Thing(name.split("/"), kind)
            for kind, names in THINGS.items()
            for name in names
            if kind != "numbered" and held_out in (None, is_held_out(name))
        ]
        self.alike = defaultdict(list)
        for meaning in self.meanings:
            for key in (meaning.topic, meaning.values[0]):
                self.alike[key].append(meaning)

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def frame(self, name: str, **slots: str) -> str:
        return put(self.rng.choice(WORDINGS[name]), **slots)

    def meaning(self) -> Meaning:
        return self.rng.choices(self.meanings, self.weights)[0]

    def thing(self) -> Thing:
        rng = self.rng
        if self.chance(0.13):
            label = rng.choice([str(rng.randint(1, 20)), str(rng.randint(100, 420)), *self._codes()])
            return Thing([f"{rng.choice([*THINGS['numbered'], rng.choice(self.things).names[0]])} {label}"], "item")
        if self.chance(0.06):
            return Thing([rng.choice(VALUES[rng.choice(["pet", "person", "firm"])])], "item")
        thing = rng.choice(self.things)
        names = rng.sample(thing.names, len(thing.names))
        if self.chance(0.12):
            names = [f"{rng.choice(['rental', 'staff', 'spare', 'shop', 'office', 'Bosch', 'large'])} {names[0]}"]
        return Thing(names, thing.kind)

    def _codes(self) -> list[str]:
        letter = self.rng.choice("ABCDEKO")
        return [
            letter + self.rng.choice(["", "+", "-", str(self.rng.randint(1, 12))]),
            f"{letter}X-{self.rng.randint(1, 500)}",
        ]

    def called(self, thing: Thing) -> str:
        """What a question calls the thing."""
        name = self.rng.choice(thing.names)
        if name[-1].islower() and name.split()[-1].islower() and len(name.split()[-1]) > 2:
            if " " in name and self.chance(0.25):
                return name.split(" ", 1)[1]
            if self.chance(0.08):
                return plural(name)
            if self.chance(0.03):
                return f"{self.frame('adjectives')} {name}"
        return name

    def rival(self, thing: Thing, called: str) -> str:
        """Another thing, often with nearly the same name."""
        name, rng = thing.names[0], self.rng
        start, _, last = name.rpartition(" ")
        if start and not (last.islower() or (last.istitle() and len(last) > 3)) and self.chance(0.85):
            options = [re.sub(r"\d(?=\D*$)", str(rng.randint(0, 9)), last), last + rng.choice("0123B")]
            options += [last.translate(str.maketrans("+-", "-+")), rng.choice("ABCDEKO") + last[1:], last.rstrip("+-")]
            return f"{start} {rng.choice([it for it in options if it != last])}"
        others = [it for it in self.things if not any(called in other or other in called for other in it.names)]
        others = [it for it in others if not {*it.names} & {*thing.names}]
        sharing = [it for it in others if {*it.names[0].split()} & {*called.split()}]
        if self.chance(0.1):
            return f"{called} {rng.choice(['charger', 'cover', 'key', 'lid', 'stand', 'food', 'shed', 'filter'])}"
        if " " in called and called == name and self.chance(0.3):
            return f"{rng.choice(['hand', 'garden', 'steel', 'mini', 'kitchen', 'travel'])} {last}"
        pool = sharing if sharing and self.chance(0.6) else [it for it in others if it.kind == thing.kind]
        return rng.choice(pool if pool and self.chance(0.75) else others).names[0]

    def other_meaning(self, meaning: Meaning, wording: str) -> Meaning:
        """One that the wording does not also fit."""
        while True:
            pool = self.rng.choice([self.alike[meaning.topic], self.alike[meaning.values[0]], [self.meaning()]])
            other = self.rng.choice(pool or self.meanings)
            if meaning.topic in OPPOSITES and self.chance(0.4):
                return self.by_topic[OPPOSITES[meaning.topic]]
            shared = {*other.questions} & {*meaning.questions} if other.topic == meaning.topic else ()
            if (
                not shared
                and wording not in other.questions + other.predicates
                and not {*other.names} & {*meaning.names}
            ):
                return other

    def pair(self, subject: str, meaning: Meaning, value: str, *labels: object, name: str | None = None) -> Pair:
        """The fact as some table might word it, which may be the other way round."""
        pair = Pair(Fact(subject, name or self.rng.choice(meaning.names), value), *labels)
        if name or not meaning.swapped or not self.chance(0.2):
            return pair
        fact = Fact(value, self.rng.choice(meaning.swapped), subject)
        return Pair(fact, MIRRORED.get(pair.use, pair.use), pair.is_unnamed, MIRRORED_END.get(pair.seen, pair.seen))

    def predicate(self, meaning: Meaning) -> tuple[str, str | None]:
        """With the relation's name, if it is said in that name's own words."""
        if self.chance(0.3):
            return literal_predicate(name := self.rng.choice(meaning.names)), name
        return self.rng.choice(meaning.predicates), None

    def asking(self, meaning: Meaning) -> tuple[str, str | None]:
        """A question for the value, and the relation's name if the question is in that name's own words."""
        predicate, name = self.predicate(meaning)
        if not predicate.endswith(" Y") or self.chance(0.75):
            return self.rng.choice(meaning.questions), None
        verb, rest = predicate[:-2].split(" ", 1) if " " in predicate[:-2] else (predicate[:-2], "")
        if noun := re.fullmatch(r"have a (.*) of", rest):
            return self.rng.choice([f"What is the {noun[1]} of X", f"What is X's {noun[1]}"]), name
        return f"{'Who' if meaning.values[0] in ('@party', '@person') else 'What'} {verb} X {rest}".strip(), name

    def reference(self, thing: Thing) -> tuple[str, str, bool, SeenEnd]:
        """The phrase for a thing, the name in it, whether it has none, and what is to be seen."""
        called, draw = self.called(thing), self.rng.random()
        if draw < 0.2:
            return self.frame("unnamed", K=self.kind_word(thing)), "", True, SeenEnd.SUBJECT
        if not called.islower():
            return called, called, False, SeenEnd.NEITHER
        if draw < 0.38:
            return self.frame("pointed", X=called), called, False, SeenEnd.SUBJECT
        return self.frame("named", X=called), called, False, SeenEnd.NEITHER

    def kind_word(self, thing: Thing) -> str:
        if (numbered := re.fullmatch(r"(.+) \S*\d\S*", thing.names[0])) and self.chance(0.6):
            return numbered[1].lower()
        return thing.kind if self.chance(0.7) else self.rng.choice(["thing", "object", "item"])

    def unlike(self, thing: Thing, question: str) -> str | None:
        """A thing that is not of the kind which the question names, if it names one."""
        if thing.kind == "item" or not re.search(rf"\b{thing.kind}\b", question):
            return None
        group = GROUPS.get(thing.kind)
        return self.rng.choice([it for it in self.things if GROUPS.get(it.kind) != group]).names[0]

    def value_question(self) -> Example:
        thing, meaning = self.thing(), self.meaning()
        (frame, name), (phrase, called, is_unnamed, seen) = self.asking(meaning), self.reference(thing)
        subject, value = thing.names[0], (self.meaning() if self.chance(0.06) else meaning).value(self.rng)
        question = put(frame, X=phrase)
        if called and not seen and "X's" not in frame and self.chance(0.07):
            question = f"{self.frame('topics', X=phrase)} {put(frame, X='it')}"
        if meaning.topic == "belongs to" and called and self.chance(0.25):
            question, seen = f"Whose {called} is {self.rng.choice(['this', 'that'])}", SeenEnd.SUBJECT
        value = (
            f"{value}{self.rng.choice([', ', ' or ', ' and '])}{meaning.value(self.rng)}"
            if self.chance(0.08)
            else value
        )
        pairs = [self.pair(subject, meaning, value, FactUse.OBJECT, is_unnamed, seen, name=name)]
        for _ in range(self.rng.choice([1, 1, 2])):
            other = self.other_meaning(meaning, frame)
            pairs.append(self.pair(subject, other, other.value(self.rng)))
        everyday = self.rng.choice([it for it in EVERYDAY if it.subject == subject] or EVERYDAY)
        if meaning.topic not in EVERYDAY_MEANINGS[everyday.relation] and self.chance(0.3):
            pairs[1] = Pair(everyday._replace(subject=subject))
        rival = self.unlike(thing, question) if is_unnamed else self.rival(thing, called)
        if rival and (is_unnamed or {*rival.split()} & {*called.split()} or self.chance(0.4)):
            pairs.append(self.pair(rival, meaning, meaning.value(self.rng), name=name))
            if not is_unnamed and self.chance(0.12):  # the thing at the fact's other end
                pairs.append(Pair(Fact(rival, self.rng.choice(meaning.names), subject)))
        return Example(question, self._shape(pairs[0]), pairs, is_unnamed)

    def thing_question(self) -> Example:
        thing, meaning, rng = self.thing(), self.meaning(), self.rng
        meaning = self.by_topic["used for"] if self.chance(0.1) else meaning
        (predicate, name), value = self.predicate(meaning), meaning.value(rng)
        said = self._said(meaning, predicate, value)
        style = rng.choice(["which", "which", "which here", "which here", "which here", "any here"])
        question = self.frame(style, K=self.kind_word(thing), P=said)
        if style != "any here" and meaning.swapped and self.chance(0.3):
            verb, rest = f"{literal_predicate(rng.choice(meaning.swapped))[:-2]} ".split(" ", 1)
            start = rng.choice(["What", "Which K"] if style == "which" else ["What here", "Which K in this photo"])
            question, name = put(f"{start} {verb} {value} {rest}".strip(), K=self.kind_word(thing)), None
        elif (
            style != "any here"
            and meaning.topic == "used for"
            and value.split()[0].endswith("ing")
            and self.chance(0.5)
        ):
            here = rng.choice([" here", " in this photo", " in the picture"]) * (style != "which")
            frames = ["What{} can I use to {}", "Which K{} do I need to {}", "What{} would you use to {}"]
            question, name = put(rng.choice(frames).format(here, plain(value)), K=self.kind_word(thing)), None
        use = FactUse.ANY if style == "any here" else FactUse.SUBJECT
        seen = SeenEnd.NEITHER if style == "which" else SeenEnd.SUBJECT
        pairs = [self.pair(thing.names[0], meaning, value, use, False, seen, name=name)]
        pairs += self._near_misses(thing, meaning, predicate, value)
        if (unlike := self.unlike(thing, question)) and self.chance(0.4):
            pairs.append(self.pair(unlike, meaning, value))
        return Example(question, self._shape(pairs[0]), pairs)

    def _said(self, meaning: Meaning, predicate: str, value: str) -> str:
        if meaning.topic == "used for" and value.split()[0].endswith("ing") and self.chance(0.3):
            return self.rng.choice([f"is used to {plain(value)}", inflected(plain(value), "VBZ")])
        return put(statement(predicate), Y=self.shortened(meaning, value))

    def shortened(self, meaning: Meaning, value: str) -> str:
        """People say "the cupboard" for "the left cupboard"."""
        if (
            meaning.values[0] in ("@place", "@substance", "@part", "@feed")
            and value.count(" ") > 1
            and self.chance(0.2)
        ):
            return value if value[-1].isdigit() or len(value.split()[-1]) < 4 else f"the {value.split()[-1]}"
        return value.removeprefix("a ").removeprefix("the ") if self.chance(0.2) else value

    def _near_misses(self, thing: Thing, meaning: Meaning, predicate: str, value: str) -> list[Pair]:
        pairs = [self.pair(thing.names[0], meaning, self.other_value(meaning, value))]
        if self.chance(0.5):
            other = self.other_meaning(meaning, predicate)
            fits = other.values == meaning.values or self.chance(0.3)
            pairs.append(self.pair(thing.names[0], other, value if fits else other.value(self.rng)))
        return pairs

    def other_value(self, meaning: Meaning, value: str, by_one_word: bool = False) -> str:
        """`by_one_word` allows "the left cupboard" for "the right cupboard"."""
        if by_one_word and (modified := re.fullmatch(r"(the |a )([a-z]+)( [a-z]+)", value)) and self.chance(0.5):
            return (
                modified[1] + self.rng.choice([it for it in WORDINGS["modifiers"] if it != modified[2]]) + modified[3]
            )
        while True:
            nearby = re.sub(r"\d", str(self.rng.randint(1, 9)), value, count=1)
            if (other := nearby if self.chance(0.4) else meaning.value(self.rng)) != value:
                return other

    def yes_no_question(self) -> Example:
        thing, meaning = self.thing(), self.meaning()
        (predicate, name), (phrase, called, is_unnamed, seen) = self.predicate(meaning), self.reference(thing)
        subject, value = thing.names[0], meaning.value(self.rng)
        if self.chance(0.4) and meaning.values[0] == "@place":
            value = f"the {self.frame('modifiers')} {self.frame('places')}"
        verb, rest = put(predicate, Y=(said := self.shortened(meaning, value))).split(" ", 1)
        question = f"{verb.title()} {phrase} {rest}"
        if self.chance(0.1):
            question = self.frame("confirm", X=phrase, P=put(statement(predicate), Y=value))
        elif act := re.fullmatch(r"be (\w+ed) (with .*)|(\w+ed) (with .*)", rest):
            start = self.rng.choice([question, "Can I", "Should I", "Do we", "Is it OK to"])
            act_words = f"{plain(act[1] or act[3])} {phrase} {act[2] or act[4]}"
            question = question if start == question else f"{start} {act_words}"
        is_only, labels = self.chance(0.15), (is_unnamed, seen)
        denial = (FactUse.NO, *labels) if is_only or meaning.topic not in OPEN_ENDED else ()
        only = self.rng.choice(["{} only", "only {}"]) if is_only else "{}"
        wrong = self.other_value(meaning, value, by_one_word=said in value)
        pairs = [
            self.pair(subject, meaning, only.format(value), FactUse.YES, *labels, name=name),
            self.pair(subject, meaning, only.format(wrong), *denial, name=name),
        ]
        if meaning.topic in OPPOSITES:
            pairs.append(self.pair(subject, self.by_topic[OPPOSITES[meaning.topic]], value, FactUse.NO, *labels))
        elif self.chance(0.3):
            pairs.append(Pair(Fact(subject, self._denied(name or meaning.names[0]), value), FactUse.NO, *labels))
        if (other := self.other_meaning(meaning, predicate)).topic not in OPPOSITES:
            pairs.append(self.pair(subject, other, other.value(self.rng)))
        if not is_unnamed and self.chance(0.7):
            pairs.append(
                self.pair(self.rival(thing, called), meaning, self.rng.choice([value, meaning.value(self.rng)]))
            )
        return Example(question, (Node("ab", "K"),), pairs, is_unnamed)

    def _denied(self, name: str) -> str:
        verb, rest = f"{literal_predicate(name)[:-2]} ".split(" ", 1)
        bare = f"{'be ' * (verb in ('is', 'was'))}{rest}"
        options = [f"{verb} not {rest}", f"must not {bare}", f"cannot {bare}"]
        options.append(f"{self.rng.choice(['can', 'won', 'shouldn'])}'t {bare}")
        if verb == "does":
            options += [f"doesn't {rest}", f"never {inflected(rest, 'VBZ')}", f"{inflected(rest, 'VBZ')} no"]
        elif verb == "is":
            options += [f"not {rest}", f"not {rest}", f"never {rest}", f"isn't {rest}", f"no longer {rest}"]
        return self.rng.choice(options).strip()

    def negated_question(self) -> Example:
        """Only a fact that is negated too can answer it, and that fact answers no plain question."""
        thing, meaning, rng = self.thing(), self.meaning(), self.rng
        name = rng.choice([it for it in meaning.names if "not" not in it and "never" not in it])
        predicate = rng.choice([literal_predicate(name), rng.choice(meaning.predicates)])
        if not predicate.endswith(" Y") or predicate.count(" ") < 2 or meaning.topic in ("not safe for", "dislikes"):
            return self.negated_question()
        (phrase, _, is_unnamed, seen), value, is_negated = self.reference(thing), meaning.value(rng), self.chance(0.7)
        verb, rest = predicate[:-2].split(" ", 1)
        short = rng.choice(["can't", "cannot"]) if verb == "can" else f"{verb}n't"
        if self.chance(0.65):
            forms = [f"{verb} {phrase} not", f"{short} {phrase}", f"{verb} {phrase} never"]
            middle = rng.choice(forms) if is_negated else f"{verb} {phrase}"
            question = f"{rng.choice(['What', 'What', 'Where', 'Who'])} {middle} {rest}"
            if question.startswith(("Where", "Who")) and not rest.endswith({"Whe": " in", "Who": " by"}[question[:3]]):
                question = "What " + question.split(" ", 1)[1]
            if act := re.fullmatch(r"(?:be )?(\w+ed) (\w+)", rest) if is_negated and self.chance(0.4) else None:
                start = rng.choice(["should I not", "must I never", "can't I", "shouldn't we", "do we not"])
                question = f"What {start} {plain(act[1])} {phrase} {act[2]}"
            labels = FactUse.OBJECT, is_unnamed, seen
        else:
            style, is_unnamed = rng.choice(["which", "which here"]), False
            said = (
                rng.choice([statement(predicate, True), f"{short} {rest} Y"]) if is_negated else statement(predicate)
            )
            question = self.frame(style, K=self.kind_word(thing), P=put(said, Y=value))
            labels = FactUse.SUBJECT, False, SeenEnd.NEITHER if style == "which" else SeenEnd.SUBJECT
        facts = [Fact(thing.names[0], relation, value) for relation in (name, self._denied(name))]
        pairs = [Pair(facts[is_negated], *labels), Pair(facts[not is_negated])]
        return Example(question, self._shape(pairs[0]), pairs, is_unnamed)

    def two_fact_question(self) -> Example:
        thing, inner, rng = self.thing(), self.meaning(), self.rng
        by_value = self.chance(0.5)
        kinds = ("@party", "@person", "@firm", "@place", "@substance", "@part", "@feed", "@thing")
        while by_value and inner.values[0] not in kinds:
            inner = self.meaning()
        (predicate, name), value, outer, is_unnamed = self.predicate(inner), inner.value(rng), self.meaning(), False
        if by_value:
            phrase, called, is_unnamed, seen = self.reference(thing)
            is_party = inner.values[0] in kinds[:3]
            outer = (
                self.by_topic[rng.choice(ABOUT_PARTIES[: rng.choice([1, 3, 9])])]
                if is_party and self.chance(0.7)
                else outer
            )
            noun = self.frame("parties" if is_party else "stuffs")
            noun = self.frame("places") if inner.values[0] == "@place" else noun
            said = statement(predicate).removesuffix("'s").replace(" Y", "")
            options = [(f"the {noun} {rng.choice(['that ', ''])}{phrase} {said}", name)]
            options += [
                (f"{start} {it} {phrase}", None)
                for it in inner.swapped[:2]
                for start in (f"the {noun} that", f"the {noun} who", "whoever")
                if is_party
            ]
            if inner.values[0] == "@place" and said.endswith((" in", " at", " on")):
                options.append((f"the {noun} where {phrase} {said[:-3]}", name))
            nouns = [it for it in inner.names if literal_predicate(it).startswith("does have a")]
            options += [(form, None) for it in nouns[:2] for form in (f"the {it} of {phrase}", f"{phrase}'s {it}")]
            (described, name), middle = rng.choice(options), value
            first = self.pair(thing.names[0], inner, value, FactUse.INNER_OBJECT, is_unnamed, seen, name=name)
            other = self.other_meaning(inner, predicate)
            misses = [self.pair(thing.names[0], other, other.value(rng))] if other is not outer else []
            if not is_unnamed:
                rival = self.pair(self.rival(thing, called), inner, value)
                misses.append(rng.choice([rival, self.pair(thing.names[0], outer, outer.value(rng))]))
        else:
            style, middle = rng.choice(["described", "described here"]), thing.names[0]
            described = self.frame(style, K=self.kind_word(thing), P=self._said(inner, predicate, value))
            seen = SeenEnd.NEITHER if style == "described" else SeenEnd.SUBJECT
            first = self.pair(middle, inner, value, FactUse.INNER_SUBJECT, False, seen, name=name)
            misses = self._near_misses(thing, inner, predicate, value)[:1]
            if self.chance(0.1):
                relation = rng.choice(WORDINGS["scene places"])
                shape = *self._shape(first), Node("rb", "I", "b")
                return Example(f"What is {relation} {described}", shape, [first, *misses], False, relation)
        if outer is inner:
            return self.two_fact_question()
        question, node, pairs = self._about(described, middle, outer, inner)
        return Example(question, (*self._shape(first), node), [first, *pairs, *misses], is_unnamed)

    def _about(self, described: str, name: str, meaning: Meaning, inner: Meaning | None = None) -> tuple:
        """A question about something that another query finds: its text, its last query, and its pairs."""
        frame, relation = self.asking(meaning)
        labels = FactUse.OBJECT, True, SeenEnd.NEITHER
        last = self.pair(name, meaning, meaning.value(self.rng), *labels, name=relation)
        other = self.other_meaning(meaning, frame)
        node = Node("ar", "K", "a") if last.use is FactUse.OBJECT else Node("rb", "K", "b")
        misses = [self.pair(name, other, other.value(self.rng))] if other is not inner else []
        return put(frame, X=described), node, [last, *misses]

    def scene_question(self) -> Example:
        thing, rng = self.thing(), self.rng
        name, kind, is_place = rng.choice(self.things).names[0], self.kind_word(thing), self.chance(0.55)
        relation = rng.choice(WORDINGS["scene places" if is_place or self.chance(0.2) else "scene actions"])
        name = name if is_place or self.chance(0.3) else self.frame("scene actors")
        node, meaning = Node("rb" if is_place else "ar", "I"), self.meaning()
        ending = [(it, said) for it in self.meanings for said in it.names if said.endswith(f" {relation.split()[-1]}")]
        alike, said = rng.choice([it for it in ending if it[0].values[0] != "@place"] or [(meaning, None)])
        unrelated = [self.pair(name, meaning, meaning.value(rng)), self.pair(name, alike, alike.value(rng), name=said)]
        if self.chance(0.06):
            other = rng.choice(self.things).names[0]
            question = self.frame("scene how", X=name, Y=other)
            return Example(question, (Node("ab", "I"),), unrelated, False, None, [name, other])
        if self.chance(0.45):
            node = Node("ar", "I") if self.chance(0.4) else node
            question = self.frame("scene which" if node.kind == "rb" else "scene what", X=name, R=relation, K=kind)
            return Example(question, (node,), unrelated, False, relation, [name])
        meaning = self.by_topic["used for"] if self.chance(0.2) else meaning
        described = self.frame("scene subjects" if is_place else "scene objects", X=name, R=relation, K=kind)
        question, last, pairs = self._about(described, thing.names[0], meaning)
        pairs.append(self.pair(name, meaning, meaning.value(rng)))
        return Example(question, (node, last), pairs, False, relation, [name])

    def relation_question(self) -> Example:
        thing, meaning = self.thing(), self.rng.choice(self.alike["@party"] + self.alike["@place"])
        value, name = meaning.value(self.rng), thing.names[0]
        frames = [
            "What has the X to do with Y",
            "What links the X and Y",
            "What is the connection between the X and Y",
        ]
        pairs = [self.pair(name, meaning, value, FactUse.RELATION, False, SeenEnd.NEITHER)]
        pairs.append(self.pair(name, meaning, self.other_value(meaning, value)))
        return Example(put(self.rng.choice(frames), X=name, Y=value), (Node("ab", "K"),), pairs)

    @staticmethod
    def _shape(pair: Pair) -> Shape:
        asks_object = pair.use in (FactUse.OBJECT, FactUse.INNER_OBJECT)
        return (Node("ar" if asks_object else "rb", "K"),)

    def kinds(self) -> dict:
        """Each kind of question, with its weight."""
        kinds = {self.value_question: 46, self.thing_question: 15, self.yes_no_question: 12, self.negated_question: 7}
        return kinds | {self.two_fact_question: 14, self.scene_question: 6, self.relation_question: 0.5}

    def example(self) -> Example:
        kinds = self.kinds()
        return self.decorated(self.rng.choices([*kinds], [*kinds.values()])[0]())

    def decorated(self, example: Example) -> Example:
        """With the words that people put around a question."""
        question = example.question
        if (inverted := re.fullmatch(r"What is (the \w.* (?:of|for) .*)", question)) and self.chance(0.15):
            question = f"{self.frame('requests')} {inverted[1]}"
        if self.chance(0.04):
            question = re.sub(r"\b(is|does)\b", lambda it: {"is": "are", "does": "do"}[it[0]], question, count=1)
        if self.chance(0.12):
            question = f"{self.frame('lead-ins')} {question[0].lower()}{question[1:]}"
        if self.chance(0.06):
            question = f"{question} {self.frame('tails')}".replace(" ,", ",")
        example.question = question.replace("What is", "What's", self.chance(0.2)) + "?" * self.chance(0.9)
        return example
