"""Keep long parsing off the event loop, and spare short parsing the cost of a thread."""

import asyncio
from collections.abc import Callable
from typing import Any


async def in_thread_unless[Result](
    is_quick: bool, function: Callable[..., Result], *arguments: Any
) -> Result:
    return function(*arguments) if is_quick else await asyncio.to_thread(function, *arguments)
