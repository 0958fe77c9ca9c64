"""A bounded cache in memory."""

from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """The values used last, for any number of threads.

    Example:
        recent = Recent(256)
        recent["cat.jpg"] = features
    """

    def __init__(self, size: int) -> None:
        self.size, self._lock = size, Lock()
        self._values: OrderedDict[Key, Value] = OrderedDict()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """A copy starts empty, since a lock cannot be copied."""
        return type(self), (self.size,)

    def get(self, key: Key) -> Value | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def __setitem__(self, key: Key, value: Value) -> None:
        with self._lock:
            self._values[key] = value
            while len(self._values) > self.size:
                self._values.popitem(last=False)

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
