"""Questions whose wrong facts have all the right words: the ends are swapped, or the relation is its contrary."""

import re
from dataclasses import replace

from relations import THINGS, VALUES, inflected, is_held_out, lines, listed

from examples import Example, Pair, Writer, put, statement
from hf_vqa.knowledge.facts import Fact
from hf_vqa.models.kmnet.grammar import Node
from hf_vqa.models.kmnet.reader import FactUse, SeenEnd

DIRECTED = [
    (kind.strip(), build.strip(), relation)
    for kind, build, relations in (line.split("|") for line in lines("directed.txt"))
    for relation in listed(relations)
]
CONTRARIES = [[*map(listed, line.split("|"))] for line in lines("opposites.txt")]
ENDS = {name: VALUES[name] for name in ("firm", "thing", "town")} | {"person": VALUES["person"] + VALUES["first name"]}
ENDS["animal"] = [name.split("/")[0] for name in THINGS["animal"]]
NAMED = False, SeenEnd.NEITHER
NEGATIVE = re.compile(r"(?i)\b(?:not|never|no|cannot|un\w+|dis\w+|hates|toxic|harmful|dangerous|away|allerg\w+)\b|n't")
NOT = re.compile(r"\b(?:not|never|cannot)\b|n't")
FILLERS = {"does", "with", "from", "must", "neve", "cann", "have"}  # beginnings of words that tell no relation
NEGATIONS = [  # where a question may take a "not", and how
    (r"^(Wh\w+(?: \w+){0,2}?) (is|are|does|do|did|was|should|must) ", [r"\1 \2n't "]),
    (r"^(Wh\w+(?: \w+){0,2}?) can ", [r"\1 can't ", r"\1 cannot "]),
    (r"\b(do|did|should|can|must|would) (I|we|you|they) ", [r"\1 \2 not ", r"\1 \2 never "]),
    (r"^(Wh.* (?:is|was|are) .+) (\w+ed|kept|made|fed|sold|afraid|safe|good)\b", [r"\1 not \2", r"\1 never \2"]),
    (r"^(Wh.* (?:does|did) (?:the|this|our|my) .+) (\w{3,}(?: (?:to|on|in|from|for))?)$", [r"\1 not \2"]),
    (r"^(Wh.*?\b(?:is|can|should)) (\w+ed|be|kept|made|safe)\b", [r"\1 not \2", r"\1 never \2"]),
    (r"^(Who|What|What here|Which \w+) (\w{2,}[^aeiousxh'y]e?)s ", [r"\1 does not \2 ", r"\1 doesn't \2 "]),
]
YES_OR_NO = (Node("ab", "K"),)


def sayings(build: str, relation: str) -> list[tuple[str, str, bool]]:
    """Each way to say that X has the relation to Y: a table's name, a predicate, and whether Y is its subject."""
    if build == "noun":
        return [
            (f"{relation} of", f"is the {relation} of Y", False),
            (f"is the {relation} of", f"is Y's {relation}", False),
            (relation, f"does have Y as {relation}", True),
            (f"has {relation}", f"does have the {relation} Y", True),
        ]
    if build in ("state", "mutual"):
        return [(name, f"is {relation} Y", False) for name in (relation, f"is {relation}")]
    active = inflected(relation, "VBZ"), f"does {relation} Y", False
    passive = f"{inflected(relation, 'VBN')} by"
    return [active, active, (passive, f"is {passive} Y", True)] if build == "verb" else [active]


class ContrastWriter(Writer):
    """Adds those questions to the plain ones."""

    def __init__(self, seed: int, held_out: bool | None) -> None:
        super().__init__(seed, held_out)
        self.directed = [it for it in DIRECTED if held_out in (None, is_held_out(it[2]))]

    def kinds(self) -> dict:
        contrasts = {self.directed_question: 10, self.contrary_question: 7, self.either_question: 2}
        return (
            super().kinds()
            | contrasts
            | {self.denied_question: 9, self.missing_question: 6, self.negated_question: 14}
        )

    def example(self) -> Example:
        """A question with a "not" also gets negated facts of other relations, or any "not" would match any other."""
        example = super().example()
        first = example.pairs[0]
        if NOT.search(example.question) and len(example.shape) == 1:
            for relation in (self.other_denial(example.question, first.fact.relation) for _ in range(2)):
                is_given = first.use is not FactUse.OBJECT and self.chance(0.5)
                value = first.fact.object if is_given else self.meaning().value(self.rng)
                example.pairs.append(Pair(Fact(first.fact.subject, relation, value)))
        return example

    def other_denial(self, question: str, relation: str) -> str:
        while True:
            if self.chance(0.4):
                positive, negative, *_ = self.rng.choice(CONTRARIES)
                kin, denial = positive + negative, self.rng.choice(negative)
            elif self.chance(0.15):
                kin = self.by_topic[self.rng.choice(["allergic to", "not safe for", "dislikes"])].names
                denial = self.rng.choice(kin)
            else:
                kin = self.meaning().names
                denial = self._denied(self.rng.choice(kin))
            words = {word[:4] for name in kin for word in re.findall(r"\w{4,}", name.lower())} - FILLERS
            if relation not in kin and not any(word in f"{question} {relation}".lower() for word in words):
                return denial

    def ends(self, kind: str) -> list[str]:
        """Three things of one kind."""
        if self.chance(0.15):
            noun = self.rng.choice(THINGS["numbered"])
            return [f"{noun} {number}" for number in self.rng.sample(range(1, 40), 3)]
        pool = self.rng.choice([*ENDS.values()]) if self.chance(0.15) else ENDS[kind]
        return self.rng.sample(sorted({*pool}), 3)

    def directed_question(self) -> Example:
        kind, build, relation = self.rng.choice(self.directed)
        ways, (named, other, third) = sayings(build, relation), self.ends(kind)
        name, _, is_table_turned = self.rng.choice(ways)
        _, predicate, is_question_turned = self.rng.choice(ways)

        def fact(first: str, second: str) -> Fact:
            """That `first` does to `second` what the question's predicate says."""
            return Fact(second, name, first) if is_table_turned != is_question_turned else Fact(first, name, second)

        def said(end: str) -> str:
            return f"the {end}" if end.islower() and not end.startswith("the ") and self.chance(0.75) else end

        verb, rest = predicate.split(" ", 1)
        if self.chance(0.35):
            question = f"{verb.title()} {said(named)} {put(rest, Y=said(other))}"
            turned = (FactUse.YES, *NAMED) if build == "mutual" else ()
            pairs = [Pair(fact(named, other), FactUse.YES, *NAMED), Pair(fact(other, named), *turned)]
            return Example(question, YES_OR_NO, [*pairs, Pair(fact(third, self.rng.choice([named, other])))])
        asks = self.rng.choice({"person": ["Who"], "firm": ["Who", "Which company"]}.get(kind, ["What", "Which one"]))
        if rest.endswith(" Y") and self.chance(0.5):
            question = f"{asks} {verb} {said(named)} {rest[:-2]}"
            right, wrong = fact(named, other), fact(third, named)
        else:
            question = f"{asks} {put(statement(predicate), Y=said(named))}"
            right, wrong = fact(other, named), fact(named, third)
        pairs = [Pair(it, FactUse.OBJECT if it.subject == named else FactUse.SUBJECT, *NAMED) for it in (right, wrong)]
        return Example(question, self._shape(pairs[0]), [pairs[0], pairs[1] if build == "mutual" else Pair(wrong)])

    def contrary_question(self) -> Example:
        rng, thing, is_contrary = self.rng, self.thing(), self.chance(0.3)
        *sides, kinds = rng.choice(CONTRARIES)
        value = self.meaning().value(rng) if self.chance(0.2) else rng.choice(VALUES[rng.choice(kinds)[1:]])
        same, opposed = (Fact(thing.names[0], rng.choice(sides[at]), value) for at in (is_contrary, not is_contrary))
        predicate, (phrase, _, is_unnamed, seen) = rng.choice(sides[2 + is_contrary]), self.reference(thing)
        verb, rest = predicate.split(" ", 1)
        if self.chance(0.55):
            pairs = [Pair(same, FactUse.YES, is_unnamed, seen), Pair(opposed, FactUse.NO, is_unnamed, seen)]
            return Example(f"{verb.title()} {phrase} {put(rest, Y=value)}", YES_OR_NO, pairs, is_unnamed)
        if not is_contrary and self.chance(0.3):  # a "not" in the question calls for the contrary
            predicate, rest, same, opposed = f"{verb} not {rest}", f"not {rest}", opposed, same
        if rest.endswith(" Y") and self.chance(0.6):
            question, labels = f"What {verb} {phrase} {rest[:-2]}", (FactUse.OBJECT, is_unnamed, seen)
        else:
            claim = predicate if rest.startswith("not ") else statement(predicate)
            question = self.frame("which", K=self.kind_word(thing), P=put(claim, Y=value))
            labels, is_unnamed = (FactUse.SUBJECT, *NAMED), False
        pairs = [Pair(same, *labels), Pair(opposed)]
        return Example(question, self._shape(pairs[0]), pairs, is_unnamed)

    def denied_question(self) -> Example:
        """An everyday wording with a "not" put in, so that the fact which answered it no longer does."""
        example = self.rng.choice([self.value_question, self.thing_question, self.directed_question])()
        pair, question = example.pairs[0], example.question
        ways = self.rng.sample(NEGATIONS, len(NEGATIONS))
        denials = (re.sub(pattern, self.rng.choice(forms), question, count=1) for pattern, forms in ways)
        denied = next((it for it in denials if it != question), None)
        if not denied or pair.use is FactUse.YES or NEGATIVE.search(f"{question} {pair.fact.relation}"):
            return self.denied_question()
        return replace(example, question=denied, pairs=[Pair(pair.fact)])

    def missing_question(self) -> Example:
        """The table has the thing, and relations that are like the one asked for, but not that one."""
        thing, meaning = self.thing(), self.meaning()
        (frame, _), (phrase, _, is_unnamed, _) = self.asking(meaning), self.reference(thing)
        others = [self.other_meaning(meaning, frame) for _ in range(3)]
        pairs = [self.pair(thing.names[0], other, other.value(self.rng)) for other in others]
        return Example(put(frame, X=phrase), (Node("ar", "K"),), pairs, is_unnamed)

    def either_question(self) -> Example:
        """It opens as if it wanted yes or no, but its answer is a value."""
        thing, meaning = self.thing(), self.meaning()
        (predicate, name), (phrase, _, is_unnamed, seen) = self.predicate(meaning), self.reference(thing)
        values = [value := meaning.value(self.rng), self.other_value(meaning, value, by_one_word=True)]
        verb, rest = put(predicate, Y=" or ".join(self.rng.sample(values, 2))).split(" ", 1)
        other = self.other_meaning(meaning, predicate)
        pairs = [
            self.pair(thing.names[0], meaning, value, FactUse.OBJECT, is_unnamed, seen, name=name),
            self.pair(thing.names[0], other, other.value(self.rng)),
        ]
        return Example(f"{verb.title()} {phrase} {rest}", self._shape(pairs[0]), pairs, is_unnamed)
