"""What frozen BLIP makes of questions and phrases. A photo's are read in one pass, and a stored photo's only once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hf_vqa.runtime.probing import Detection, PhraseDetector, Probes, probe_text
from hf_vqa.vision.decoding import decode, name_tokens
from hf_vqa.vision.fusion import Fused, FusionEncoder, Patches

TEXTS_AT_ONCE, NAMES_AT_ONCE = 32, 512
Item = TypeVar("Item")


class FusionOutputs(NamedTuple):
    """The names are those of DAG's inputs."""

    fusion_states: np.ndarray  # (FUSION_STATES * hidden,) in half precision; the last is the words' mean embedding
    name_leaves: np.ndarray  # (leaves,), as in `decoding.Decoded`
    name_likelihoods: np.ndarray  # (leaves,)


class PhotoQuestion(NamedTuple):
    """A question for the frozen encoder and decoder."""

    photo: Patches
    text: str
    names: tuple[str, ...] = ()  # answers whose likelihood must be exact, however small

    @property
    def key(self) -> tuple[str, ...]:
        return self.photo.key, "question", self.text, *self.names


class PhotoPhrase(NamedTuple):
    """A thing to look for."""

    photo: Patches
    text: str
    detector: PhraseDetector

    @property
    def key(self) -> tuple[str, ...]:
        return self.photo.key, "phrase", self.detector.digest, self.text.lower()


def examine(
    encoder: FusionEncoder, questions: Sequence[PhotoQuestion] = (), phrases: Sequence[PhotoPhrase] = ()
) -> tuple[list[FusionOutputs], list[Detection]]:
    """A result for each question, and one for each phrase. The photos are all in one store, or in none."""
    jobs: dict[tuple[str, ...], Any] = {question.key: question for question in questions}
    jobs |= {phrase.key: phrase for phrase in phrases}

    def compute(keys: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], Sequence[Any]]:
        return dict(_results(encoder, [jobs[key] for key in sorted(keys)]))

    if store := next((job.photo.store for job in jobs.values()), None):
        from hf_vqa.vision.result_cache import cached  # an export has no stores, and lacks this module

        results = cached(store, encoder.settings.runtime, [*jobs], compute)
    else:
        results = compute([*jobs])
    return (
        [FusionOutputs(*results[question.key]) for question in questions],
        [Detection(float(results[phrase.key][0]), *results[phrase.key][1:]) for phrase in phrases],
    )


def _results(encoder: FusionEncoder, jobs: Sequence[Any]) -> Iterator[tuple[tuple[str, ...], Sequence[Any]]]:
    waiting: list[tuple[PhotoQuestion, Fused]] = []
    for batch in _runs(jobs, lambda job: job.photo.key):
        phrases = [job for job in batch if isinstance(job, PhotoPhrase)]
        questions = [job for job in batch if isinstance(job, PhotoQuestion)]
        probes = [probe_text(encoder, phrase.text) for phrase in phrases]
        texts, spans = [text for text, _ in probes], [span for _, span in probes]
        fused = encoder(batch[0].photo, texts + encoder.tokenize([question.text for question in questions]), spans)
        for run in _runs([*zip(phrases, fused, spans, strict=False)], lambda it: it[0].detector.digest):
            own, readings, places = zip(*run, strict=True)
            found = own[0].detector(own[0].photo, Probes.of(readings, places))
            yield from zip((phrase.key for phrase in own), found, strict=True)
        for pair in zip(questions, fused[len(phrases) :], strict=True):
            waiting.append(pair)
            if len(waiting) == TEXTS_AT_ONCE or sum(len(question.names) for question, _ in waiting) >= NAMES_AT_ONCE:
                yield from _decoded(encoder, waiting)
                waiting = []
    if waiting:
        yield from _decoded(encoder, waiting)


def _runs(items: Sequence[Item], key: Callable[[Item], str]) -> Iterator[list[Item]]:
    for run in (list(group) for _, group in groupby(items, key)):
        yield from (run[start : start + TEXTS_AT_ONCE] for start in range(0, len(run), TEXTS_AT_ONCE))


def _decoded(
    encoder: FusionEncoder, pairs: Sequence[tuple[PhotoQuestion, Fused]]
) -> Iterator[tuple[tuple[str, ...], FusionOutputs]]:
    questions, fused = zip(*pairs, strict=True)
    decoded = decode(encoder, fused, [name_tokens(encoder, question.names) for question in questions])
    words = encoder.mean_embeddings([question.text for question in questions])
    for (question, read), (state, *tree), mean in zip(pairs, decoded, words, strict=True):
        yield question.key, FusionOutputs(np.concatenate([*read.summary, state, mean]).astype(np.float16), *tree)
