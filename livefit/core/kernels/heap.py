"""A binary heap of positions, with that of the earliest time on top."""

from livefit.core.kernels.jit import inner
from livefit.core.numerics.arrays import Floats, Ints


@inner
def push(heap: Ints, size: int, times: Floats, position: int) -> None:
    i = size
    while i and times[heap[(i - 1) // 2]] > times[position]:
        heap[i], i = heap[(i - 1) // 2], (i - 1) // 2
    heap[i] = position


@inner
def sink_top(heap: Ints, size: int, times: Floats) -> None:
    """Restore the order, after the time of the top has grown."""
    i, position = 0, heap[0]
    while 2 * i + 1 < size:
        child = 2 * i + 1
        child += child + 1 < size and times[heap[child + 1]] < times[heap[child]]
        if times[heap[child]] >= times[position]:
            break
        heap[i], i = heap[child], child
    heap[i] = position
