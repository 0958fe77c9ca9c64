"""A list kept on disk, so that memory does not grow with the graphs and the questions."""

from array import array
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any, Generic, TypeVar

import msgspec

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Append every item first, and then read them in any order.

    >>> spool = Spool(str)
    >>> spool.append("cup")
    >>> spool[0]
    'cup'
    >>> spool.close()
    """

    def __init__(self, shape: Any) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 - `close` ends it
        self._offsets = array("Q", [0])
        self._decode = msgspec.msgpack.Decoder(shape).decode

    def append(self, item: Item) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(msgspec.msgpack.encode(item)))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, place: int) -> Item:
        self._file.seek(self._offsets[place])
        return self._decode(self._file.read(self._offsets[place + 1] - self._offsets[place]))

    def __iter__(self) -> Iterator[Item]:
        return (self[place] for place in range(len(self)))

    def close(self) -> None:
        self._file.close()
