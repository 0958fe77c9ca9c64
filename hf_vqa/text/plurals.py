"""English plurals to singulars, by rule. It sees single words, so it serves matching and not grammar."""

_ENDS_IN_F = ("calf", "elf", "half", "hoof", "leaf", "loaf", "scarf", "shelf", "bookshelf", "thief", "wolf")
_TAKES_ES = (
    *("buffalo", "domino", "hero", "mango", "mosquito", "potato", "tomato", "tornado", "volcano"),
    *("bus", "cactus", "canvas", "circus", "gas", "lens", "octopus", "virus", "walrus"),
)
# Words that the rules below would cut too far, or not at all.
_TAKES_S = (
    *("beanie", "bowtie", "brownie", "calorie", "collie", "cookie", "goalie", "hoodie", "movie", "necktie"),
    *("selfie", "smoothie", "veggie", "zombie", "axe", "moustache", "mustache", "quiche"),
    *("bikini", "emu", "kiwi", "menu", "ski", "taxi", "zucchini"),
)
_EXCEPTIONS = {
    "busses": "bus",
    "cacti": "cactus",
    "children": "child",
    "feet": "foot",
    "geese": "goose",
    "knives": "knife",
    "mice": "mouse",
    "oxen": "ox",
    "people": "person",
    "teeth": "tooth",
    "wives": "wife",
    **{f"{kind}men": f"{kind}man" for kind in ("", "wo", "business", "fire", "fisher", "gentle", "police", "snow")},
    **{f"{word[:-1]}ves": word for word in _ENDS_IN_F},
    **{f"{word}es": word for word in _TAKES_ES},
    **{f"{word}s": word for word in _TAKES_S},
    **{word: word for word in ("as", "christmas", "has", "its", "news", "was", "yes", *_TAKES_ES)},
}


def singular(word: str) -> str:
    """The singular of a lower-case word. Any other word is returned as it is."""
    if word in _EXCEPTIONS:
        return _EXCEPTIONS[word]
    if len(word) < 3 or not word.endswith("s") or word.endswith(("ss", "us", "is")) or not word.isalpha():
        return word
    if word.endswith("ies") and len(word) > len("ties"):
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "shes", "ches", "xes", "zzes")) else word[:-1]
