"""The verbs that scene graphs use as relations, so that "wears", "wearing" and "wear" can be one relation.

A dictionary cannot stand in for the list: it also calls "part", "top" and "color" verbs.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property

from hf_vqa.text.inflection import Verb, conjugated

_SCENE_VERBS = """
    approach block board brush carry catch chase chew climb contain cook cover cross cut decorate display drag drink
    drive eat enter face feed fill float fly follow grab graze grip grow hang have help hit hold hug jump kick kiss lay
    lead lean lick lie lift look make move open overlook park pet play point pour pull push reach read reflect rest
    ride run say serve show sit skate skateboard ski sleep slice smile sniff snowboard stand support surf surround swim
    swing take talk throw touch tow travel type use wait walk watch wear work
"""
SCENE_VERBS = frozenset(_SCENE_VERBS.split())


class _VerbsByForm(Mapping[str, Verb]):
    """Conjugates on the first look-up, so that an import loads no dictionary."""

    @cached_property
    def _verbs(self) -> dict[str, Verb]:
        return {form: verb for verb in map(conjugated, sorted(SCENE_VERBS)) for form in verb}

    def __getitem__(self, form: str) -> Verb:
        return self._verbs[form]

    def __iter__(self) -> Iterator[str]:
        return iter(self._verbs)

    def __len__(self) -> int:
        return len(self._verbs)


VERB_OF_FORM: Mapping[str, Verb] = _VerbsByForm()
