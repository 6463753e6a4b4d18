"""What regressions and fleets remember, and its bytes. These call the kernels.

A change is made of steps, each a compiled call that is ready to run. `run` makes them one after
another with no Python in between, so that no interrupt can leave the change half done.
"""

import operator
from collections.abc import Callable, Iterable
from typing import TypeAlias

Step: TypeAlias = Callable[[], int]  # It returns how many rows it skipped.


def run(steps: Iterable[Step]) -> int:
    return sum(map(operator.call, steps))
