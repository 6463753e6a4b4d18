"""What regressions and fleets remember, and its bytes. These call the kernels.

A change is made of steps, each a compiled call that is ready to run. `run` makes them one after
another with no Python in between, so that no interrupt can leave the change half done.
"""

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

type Step = partial[int]  # It returns how many rows it skipped.

_IS_COMPILED = operator.attrgetter("func.is_compiled")


def run(steps: Iterable[Step]) -> int:
    return sum(map(operator.call, steps))


def are_compiled(steps: list[Step]) -> bool:
    """Until they are, they run as Python, which can be interrupted."""
    return all(map(_IS_COMPILED, steps))


def tidying(memory: Any) -> Step:
    return partial(_tidy, memory)


def _tidy(memory: Any) -> int:
    return int(memory.tidy())


_tidy.is_compiled = True  # type: ignore[attr-defined]  # An interrupt in it loses nothing.
