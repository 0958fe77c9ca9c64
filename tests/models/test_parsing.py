import pytest
import torch
from torch.nn.functional import one_hot

from hf_vqa.models.dag.parsing import ParserOutput, QuestionParser
from hf_vqa.runtime.parses import decode_parses
from hf_vqa.runtime.question_kinds import Alternative, Kind, Role, Scope, Side

ROLES = dict(zip(".SRPTM", Role, strict=True))
ALTERNATIVES = dict(zip(".FL", Alternative, strict=True))


@pytest.fixture
def parser():
    torch.manual_seed(0)
    return QuestionParser(word_size=12, hidden_size=8, layers=2).eval()


def decoded(pieces, kind, roles, alternatives=None, scope=0, side=0, needs_all=0):
    """`pieces` is the question with a bar after each token; the tags have a letter for each token."""
    question, offsets, at = pieces.replace("|", ""), [(0, 0)], 0
    for piece in pieces.split("|"):
        offsets.append((at + len(piece) - len(piece.lstrip()), at + len(piece)))
        at += len(piece)
    labels = (
        (kind, len(Kind)),
        (scope, len(Scope)),
        (side, len(Side)),
        (needs_all, 2),
        ([ROLES[tag] for tag in f"T{roles}T"], len(Role)),  # the tags of special tokens must not matter
        ([ALTERNATIVES[tag] for tag in f"F{alternatives or '.' * len(roles)}F"], len(Alternative)),
    )
    outputs = ParserOutput(*(9.0 * one_hot(torch.tensor([label]), size) for label, size in labels))
    return decode_parses([question], [[*offsets, (0, 0)]], [it.numpy() for it in outputs])[0]


def texts(phrases):
    return [phrase.text for phrase in phrases]


def test_padding_changes_nothing(parser):
    words, lengths = torch.randn(3, 9, 12), [2, 9, 5]
    together = parser(words, torch.arange(9) < torch.tensor(lengths)[:, None])
    for row, length in enumerate(lengths):
        alone = parser(words[row : row + 1, :length], torch.ones(1, length))
        for padded, single in zip(together, alone, strict=True):
            torch.testing.assert_close(padded[row, : single.shape[1]], single[0])


def test_bfloat16_agrees_with_float32(parser):
    inputs = torch.randn(2, 6, 12), torch.ones(2, 6)
    for exact, rounded in zip(parser(*inputs), parser.bfloat16()(*inputs), strict=True):
        torch.testing.assert_close(rounded.float(), exact, atol=0.1, rtol=0)


def test_export_takes_any_batch_and_length(parser):
    axes = {0: torch.export.Dim("questions"), 1: torch.export.Dim("words", max=512)}
    exported = torch.export.export(parser, (torch.randn(2, 6, 12), torch.ones(2, 6)), dynamic_shapes=(axes, axes))
    inputs = torch.randn(3, 11, 12), torch.ones(3, 11)
    torch.testing.assert_close(tuple(exported.module()(*inputs)), tuple(parser(*inputs)))


def test_phrases_are_whole_words_as_the_user_spelt_them():
    parse = decoded("Is| the| Café|'|s| red| Fire|  hy|dra|nt| wet|?", Kind.ATTRIBUTE, "..P..MSSS...")
    assert texts(parse.premises) == ["Fire  hydrant", "Café"]
    assert (parse.subject.start, parse.subject.end, parse.subject.described) == (18, 31, "red Fire  hydrant")
    assert parse.scope is parse.side is None


def test_a_side_question_has_a_reference():
    parse = decoded("cup| left| of| bowl", Kind.SIDE, "S..R", side=Side.LEFT)
    assert (parse.subject.text, parse.reference.text, parse.side) == ("cup", "bowl", Side.LEFT)


def test_targets_are_not_premises():
    parse = decoded("cup| and| bowl| on| table", Kind.EXISTS, "T.T.P", scope=Scope.RESTRICTED, needs_all=1)
    assert (texts(parse.targets), texts(parse.premises)) == (["cup", "bowl"], ["table"])
    assert parse.needs_all and parse.scope is Scope.RESTRICTED


def test_alternatives_need_nothing_between_them():
    parse = decoded("red| dark| blue| or| green", Kind.EITHER_OR, ".....", "FFL.F")
    assert texts(parse.alternatives) == ["red", "dark blue", "green"]


def test_one_alternative_is_no_choice():
    parse = decoded("red| or| not", Kind.EITHER_OR, "...", "F..")
    assert parse.kind is not Kind.EITHER_OR and parse.alternatives == ()
