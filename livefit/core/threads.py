"""Share kernel calls, which release the interpreter's lock, among the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

_MOST_THREADS = 8  # The kernels wait on memory, which a few cores use up.


def shares(n: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, n, size)]


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Like `map`. The caller works too: waking it for each result cost a fifth of the speed."""
    if len(items) == 1:
        return [function(items[0])]
    waiting, results = enumerate(items), dict[int, Result]()

    def work() -> None:
        for position, item in waiting:
            results[position] = function(item)

    threads = min(os.process_cpu_count() or 1, _MOST_THREADS, len(items))
    with ThreadPoolExecutor(_MOST_THREADS) as pool:
        helpers = [pool.submit(work) for _ in range(threads - 1)]
        work()
    for helper in helpers:
        helper.result()
    return [results[position] for position in range(len(items))]
