"""Taking several small files through each stage together, on one thread.

A file by itself pushes one stage's code and weights out of the processor's caches with the next stage's. A group pays
for that once. Each file still has its own calls, so its result does not depend on its company.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

from calipers.upstream import keep_freed_memory

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_GROUP_ITEMS, _GROUP_BYTES = 16, 8_000_000
_to_others: ContextVar[Callable[..., Any] | None] = ContextVar("to_others", default=None)


def take_turn(stage: Hashable, held_bytes: int = 0) -> None:
    """Within `map_in_turns`, let the others come as far as `stage`. Anywhere else, do nothing.

    No lock may be held. At its first turn, an item says how much memory it holds.
    """
    if to_others := _to_others.get():
        to_others(stage, held_bytes)


def map_in_turns(function: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """Like `map`, in groups that wait for each other wherever `function` calls `take_turn`."""
    if len(items) < 2:
        return [function(item) for item in items]
    from greenlet import getcurrent, greenlet

    keep_freed_memory(4 * _GROUP_BYTES)  # for the next group
    answers: dict[int, Answer] = {}
    waiting: dict[greenlet, int] = {}  # the rank of the stage that each is at
    ranks: dict[Hashable, int] = {}
    queue, scheduler = deque(range(len(items))), getcurrent()

    def answer(index: int) -> None:
        _to_others.set(scheduler.switch)  # each greenlet has a context of its own
        answers[index] = function(items[index])

    def advance(runner: greenlet, *arguments: int) -> int:
        waiting.pop(runner, None)
        stage, held_bytes = runner.switch(*arguments) or (None, 0)
        if not runner.dead:
            waiting[runner] = ranks.setdefault(stage, len(ranks))
        return held_bytes

    try:
        while queue:
            group_bytes = 0
            while queue and len(waiting) < _GROUP_ITEMS and group_bytes < _GROUP_BYTES:
                group_bytes += advance(greenlet(answer), queue.popleft())
            while waiting:
                earliest = min(waiting.values())
                for runner in [each for each, rank in waiting.items() if rank == earliest]:
                    advance(runner)
    finally:
        for runner in waiting:
            runner.throw()
    return [answers[index] for index in range(len(items))]
