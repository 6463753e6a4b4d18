"""Build large answers one at a time. Each thread that runs Python makes the event loop wait."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_THREAD = ThreadPoolExecutor(1)


async def build[Result](is_bulky: bool, function: Callable[..., Result], *arguments: Any) -> Result:
    """In a thread either way, but a small answer does not queue behind large ones."""
    executor = _THREAD if is_bulky else None
    return await asyncio.get_running_loop().run_in_executor(executor, function, *arguments)
