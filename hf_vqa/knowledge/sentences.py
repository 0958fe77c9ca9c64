"""Facts as sentences, and the small pretrained encoder that gives sentences their vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer

from hf_vqa.hardware import fast_dtype
from hf_vqa.pretrained import load_network, loaded_once, loading
from hf_vqa.text.relations import relation_words

MOST_TOKENS = 64
AT_ONCE = 64
CPU = torch.device("cpu")


class TextModel(NamedTuple):
    """A BERT-style model on the Hub, pinned to a commit, or in a folder."""

    name: str
    revision: str = "main"

    @property
    def options(self) -> dict[str, Any]:
        """For `from_pretrained`."""
        return {"pretrained_model_name_or_path": self.name, "revision": self.revision, "trust_remote_code": False}


def sentence_of(fact: Sequence[str]) -> str:
    subject, relation, object_ = fact
    return f"{subject} {relation_words(relation)} {object_}"


@loaded_once(2)
def load_text_model(source: TextModel, device: torch.device) -> Any:
    with loading(source.name), torch.inference_mode(False):  # a pipeline may load what training then uses
        network = load_network(AutoModel, fast_dtype(device), add_pooling_layer=False, **source.options)
        return network.requires_grad_(False).eval().to(device)


@loaded_once(2)
def load_tokenizer(source: TextModel) -> Tokenizer:
    """It neither pads nor truncates, so threads can share it."""
    with loading(source.name):
        tokenizer = AutoTokenizer.from_pretrained(**source.options, split_special_tokens=True).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@torch.no_grad()
def embed(source: TextModel, texts: Sequence[str], device: torch.device = CPU) -> np.ndarray:
    """(texts, width) unit vectors in float16: the mean of each text's token states (Reimers and Gurevych 2019)."""
    network, encodings = load_text_model(source, device), load_tokenizer(source).encode_batch_fast(list(texts))
    ids = [torch.tensor(encoding.ids[:MOST_TOKENS]) for encoding in encodings]
    vectors = torch.empty(len(ids), network.config.hidden_size)
    order = sorted(range(len(ids)), key=lambda at: len(ids[at]))
    for places in (order[start : start + AT_ONCE] for start in range(0, len(order), AT_ONCE)):
        batch = pad_sequence([ids[at] for at in places], batch_first=True).to(device)
        states = network(batch, attention_mask=batch != 0).last_hidden_state
        vectors[places] = (states.float() * (batch != 0)[..., None]).sum(1).cpu()
    return functional.normalize(vectors).half().numpy()
