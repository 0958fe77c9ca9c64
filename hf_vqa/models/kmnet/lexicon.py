"""The entries that a model has numbers for."""

from collections.abc import Callable, Sequence

from hf_vqa.knowledge.entries import entity_key, relation_key
from hf_vqa.models.kmnet.configuration import KmNetConfig
from hf_vqa.text.normalisation import lenient_answer

UNLISTED = ""  # entry 0 of each list. As a fact's relation it means "the one that the question spells out"


class Entries:
    """Names, numbered from 1 and found by their keys.

    Example:
        Entries(["bikes"], entity_key).ids[entity_key("a bicycle")]  # 1
    """

    def __init__(self, names: Sequence[str], key: Callable[[str], str]) -> None:
        self.names = [UNLISTED, *names]
        self.keys = [UNLISTED, *map(key, names)]
        self.ids = {name: at for at, name in enumerate(self.keys) if at}

    def __len__(self) -> int:
        return len(self.names)


class Lexicon:
    """A config's lists, numbered.

    Example:
        Lexicon(config).is_scene_thing("cup")
    """

    def __init__(self, config: KmNetConfig) -> None:
        self.things = Entries([*(config.scene_things or ()), *(config.other_things or ())], entity_key)
        self.scene_size = 1 + len(config.scene_things or ())  # the scenes' things come first
        self.relations = {
            "I": Entries(config.scene_relations or (), relation_key),
            "K": Entries(config.fact_relations or (), relation_key),
        }
        self.taught_things = Entries(config.taught_things or (), entity_key)
        self.taught_relations = Entries(config.taught_relations or (), relation_key)
        self.plain_answers = Entries(config.plain_answers or (), lenient_answer)

    def is_scene_thing(self, key: str) -> bool:
        return self.things.ids.get(key, self.scene_size) < self.scene_size
