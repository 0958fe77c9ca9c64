"""Vectors for words and short phrases: from a small text encoder on the Hub, or from a GloVe file."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from hf_vqa.errors import InputError
from hf_vqa.files.sources import open_text

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZE = 256
MAX_TOKENS = 32


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def embed_phrases(phrases: Sequence[str]) -> np.ndarray:
    """Unit vectors (phrases, width) from the text encoder."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    from hf_vqa.hardware import default_device
    from hf_vqa.pretrained import loading

    device = default_device()
    with loading(TEXT_ENCODER):
        tokenizer = AutoTokenizer.from_pretrained(TEXT_ENCODER)
        encoder = AutoModel.from_pretrained(TEXT_ENCODER, use_safetensors=True).to(device)
    token_ids = tokenizer(list(phrases), truncation=True, max_length=MAX_TOKENS)["input_ids"]
    lengths = np.array([len(ids) for ids in token_ids])
    # Phrases of one length share a batch, so no work goes into padding.
    same_length = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
    batches = [rows[start : start + BATCH_SIZE] for rows in same_length for start in range(0, len(rows), BATCH_SIZE)]
    vectors = np.empty((len(phrases), encoder.config.hidden_size), np.float32)
    with torch.inference_mode():
        for rows in tqdm(batches, desc="Embedding answers", unit="batch", leave=False, disable=None):
            states = encoder(torch.tensor([token_ids[row] for row in rows], device=device)).last_hidden_state
            vectors[rows] = states.mean(dim=1).float().cpu().numpy()
    return unit_rows(vectors)


def read_glove(path: str | Path, words: Iterable[str]) -> dict[str, np.ndarray]:
    """The float32 vectors of those `words` that a GloVe text file (plain or .gz) holds. Streams the file."""
    wanted, width = set(words), 0
    vectors: dict[str, np.ndarray] = {}
    with open_text(Path(path)) as lines:
        for number, line in enumerate(lines, 1):
            word, _, values = line.rstrip().replace("\t", " ").partition(" ")
            is_header = number == 1 and word.isdigit() and values.isdigit()  # word2vec's "rows width"
            if not word or is_header or (width and (word not in wanted or word in vectors)):
                continue
            cells = values.split()
            width = width or len(cells)
            # glove.840B has a few entries with spaces, such as "at name@domain.com".
            if len(cells) > width and not re.match(r"-?\d", cells[0]):
                continue
            vector = _parse_vector(cells, width, f"{path}: line {number}")
            if word in wanted:
                vectors[word] = vector
    if not width:
        raise InputError(f"{path}: holds no word vectors")
    return vectors


def _parse_vector(cells: list[str], width: int, where: str) -> np.ndarray:
    try:
        vector = np.array(cells, np.float32)
    except ValueError as error:
        raise InputError(f"{where}: must be a word and then its numbers, with spaces between: {error}") from error
    if not cells or len(cells) != width or not np.isfinite(vector).all():
        raise InputError(f"{where}: must be a word and then {width or 'its'} finite numbers")
    return vector


def glove_phrases(path: str | Path, phrases: Sequence[str]) -> np.ndarray:
    """Unit vectors (phrases, width): the mean of each phrase's words, or zeros if the file has none of them."""
    words_of = [[phrase, *re.findall(r"\w+", phrase)] for phrase in phrases]
    known = read_glove(path, (word for words in words_of for word in words))
    if not known:
        raise InputError(f"{path}: holds none of the answers' words")
    zero = np.zeros_like(next(iter(known.values())))
    sums = [known.get(whole, sum((known.get(word, zero) for word in words), zero)) for whole, *words in words_of]
    return unit_rows(np.stack(sums))
