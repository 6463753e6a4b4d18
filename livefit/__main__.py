"""The `livefit` process. It makes the global settings that importing the library must not."""

import contextlib
import csv
import ctypes
import io
import os
import platform
import sys
import warnings


def _keep_freed_memory() -> None:
    """glibc gives each large buffer back and faults it in again: a third of bulk time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 64 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 16 * 2**20)


def run() -> None:
    _keep_freed_memory()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin.
    csv.field_size_limit(2**20)  # A cell may be as long as a line.
    warnings.filterwarnings("ignore", module="openpyxl")  # It remarks on a workbook's styles.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from livefit.cli import main

        main(prog_name="livefit")
    except KeyboardInterrupt:
        os._exit(130)
    except SystemExit as ending:
        # Every command has closed what it opened, and a thread may still be reading a pipe.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(int(ending.code or 0))


if __name__ == "__main__":
    run()
