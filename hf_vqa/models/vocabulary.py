"""The word-level tokenizer."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from hf_vqa.text.word_ids import PAD, UNKNOWN

# In the scripts that are written without spaces, each character is a token.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"


def word_tokenizer(words: Sequence[str]) -> PreTrainedTokenizerFast:
    """Padding is 0, an unknown word is 1, and `words` follow in order."""
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate([PAD, UNKNOWN, *words])}, UNKNOWN))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(r"\W+"), "removed"), pre_tokenizers.Split(Regex(_UNSPACED), "isolated")]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token=PAD, unk_token=UNKNOWN, split_special_tokens=True
    )


def words_of(tokenizer: PreTrainedTokenizerFast) -> list[str]:
    """Every token, by id."""
    vocabulary = tokenizer.get_vocab()
    return sorted(vocabulary, key=vocabulary.get)


def count_words(chunks: Counter[str] | Iterable[str]) -> Counter[str]:
    """Words as the tokenizer splits them, from counted whitespace-separated chunks, which are far cheaper to count."""
    backend = word_tokenizer([]).backend_tokenizer
    words: Counter[str] = Counter()
    for chunk, count in Counter(chunks).items():
        for word, _ in backend.pre_tokenizer.pre_tokenize_str(backend.normalizer.normalize_str(chunk)):
            words[word] += count
    return words
