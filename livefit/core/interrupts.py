"""Keep Ctrl-C and `fork` from seeing a state that is half changed."""

import _thread
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

_LOCKS = weakref.WeakSet[Any]()
_REGISTERING = threading.RLock()
_held_for_fork: list[Any] = []


def uninterrupted[Result](work: Callable[..., Result], *arguments: Any) -> Result:
    """Do all of the work or none of it. An interrupt that comes meanwhile is raised afterwards.

    Python runs signal handlers in the main thread only, so the work moves to another.
    """
    if threading.current_thread() is not threading.main_thread():
        return work(*arguments)
    working, finished = threading.Lock(), threading.Lock()
    results: list[Result] = []
    errors: list[BaseException] = []
    abandoned = False

    def run() -> None:
        try:
            with working:
                if not abandoned:
                    results.append(work(*arguments))
        except BaseException as error:
            errors.append(error)
        finished.release()

    finished.acquire()
    try:
        try:
            _thread.start_new_thread(run, ())  # Half the cost of a `Thread`.
        except RuntimeError:  # No thread can start once the interpreter is shutting down.
            run()
        finished.acquire()
    finally:
        abandoned = True
        _wait_for(working)
    if errors:
        raise errors.pop()
    return results[0]


def _wait_for(lock: Any) -> None:
    try:
        with lock:
            pass
    except BaseException:  # A second interrupt.
        _wait_for(lock)
        raise


def fork_safe_lock() -> Any:
    """A reentrant lock that `fork` waits for, so that no child inherits it from another thread."""
    lock = threading.RLock()
    with _REGISTERING:
        _LOCKS.add(lock)
    return lock


def _before_fork() -> None:
    _REGISTERING.acquire()
    _held_for_fork.append(_REGISTERING)
    for lock in list(_LOCKS):
        lock.acquire()
        _held_for_fork.append(lock)


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
