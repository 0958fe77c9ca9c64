"""Work that goes on in other threads, in order and in bounded memory, while this one keeps the device busy."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from queue import Empty, Full, Queue
from threading import Event
from typing import TypeVar

PATIENCE_SECONDS = 0.1  # between two looks at whether the other thread has stopped
Item = TypeVar("Item")
Result = TypeVar("Result")


def mapped_ahead(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int,
    threads: int | None = 1,
    set_up: Callable[[], object] | None = None,
) -> Iterator[Result]:
    """`map`, with up to `ahead` further results being made meanwhile. With none, no thread is started."""
    if not ahead:
        yield from map(work, items)
        return
    pool, pending = ThreadPoolExecutor(threads, initializer=set_up), deque[Future[Result]]()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class _StoppedError(Exception):
    """Tells a consumer that its items end early, so that it does not take them for all there are."""


def consumed_behind(
    consume: Callable[[Iterator[Item]], Result], items: Iterable[Item], at_once: int, waiting: int
) -> Result:
    """`consume(items)`, with the items made in this thread and consumed in another. A fault in either stops both.

    They are handed over `at_once`, and up to `waiting` such lists wait their turn.
    """
    queue, has_stopped = Queue[list[Item]](waiting), Event()

    def received() -> Iterator[Item]:
        while not (has_stopped.is_set() and queue.empty()):
            try:
                handed = queue.get(timeout=PATIENCE_SECONDS)
            except Empty:
                continue
            if not handed:
                return
            yield from handed
        raise _StoppedError

    with ThreadPoolExecutor(1) as pool:
        try:
            consumer, stream = pool.submit(consume, received()), iter(items)
            handed = list(islice(stream, at_once))
            while not consumer.done():
                try:
                    queue.put(handed, timeout=PATIENCE_SECONDS)
                except Full:
                    continue
                if not handed:
                    break
                handed = list(islice(stream, at_once))
        finally:
            has_stopped.set()
        return consumer.result()
