"""The disk cache of compiled kernels, tried on one that compiles in a moment."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import livefit
from livefit.core.kernels import entries, native


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(entries, "ENTRIES", [])
    monkeypatch.setattr(entries.policy, "patience", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "cache"


def compiles(factor=2):
    """Run a new kernel, as a new process would, and tell whether it had to be compiled."""

    @entries.entry
    def times(x: float):
        return factor * x

    assert times(1.5) == 1.5 * factor
    return bool(times.dispatcher.stats.cache_misses)


def test_a_damaged_file_is_compiled_again_and_replaced(folder):
    assert compiles()
    [path] = folder.iterdir()
    whole = path.read_bytes()
    half = len(whole) // 2
    for damaged in (b"", whole[:half], whole[:half] + b"\xa5" * 64 + whole[half + 64 :]):
        path.write_bytes(damaged)
        assert [compiles(), compiles()] == [True, False]


def test_ctrl_c_waits_until_a_cached_kernel_is_loaded(folder, monkeypatch):
    def interrupted(function, load=native.dispatcher_of):
        os.kill(os.getpid(), signal.SIGINT)
        return load(function)

    assert compiles()
    monkeypatch.setattr(native, "dispatcher_of", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compiles()
    assert entries.ENTRIES[-1].dispatcher.stats.cache_hits


def test_the_kernels_of_one_factory_are_kept_apart(folder):
    assert [compiles(factor) for factor in (2, 3, 2, 3)] == [True, True, False, False]


def test_a_read_only_cache_is_used(folder, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    assert compiles()
    for writer in ("mkdir", "open", "replace"):  # Permissions would not stop root.
        monkeypatch.setattr(os, writer, refuse)
    assert [compiles(), compiles(3), compiles(3)] == [False, True, True]


def test_the_users_folder_stands_in_for_one_that_cannot_be_written(folder):
    folder.write_text("A file is in the way.")
    assert [compiles(), compiles()] == [True, False]


def test_kernels_run_from_a_zip_and_stay_cached_when_it_moves(folder, tmp_path):
    archive, package = tmp_path / "first.zip", Path(livefit.__file__).parent
    with zipfile.ZipFile(archive, "w") as zipped:
        for path in package.rglob("*.py"):
            zipped.write(path, path.relative_to(package.parent))
        zipped.writestr(
            "tiny.py",
            "from livefit.core.kernels import entries\n"
            "@entries.entry\n"
            "def double(x: float): return 2 * x\n"
            "def main():\n"
            "    double.load()\n"
            "    compiled = len(double.dispatcher.stats.cache_misses)\n"
            "    print('.zip' in entries.__file__, double(2.0), compiled)",
        )
    for compiled in (1, 0):
        archive = archive.rename(tmp_path / f"{compiled}.zip")
        done = subprocess.run(
            [
                sys.executable,
                "-P",
                "-c",
                "import tiny, livefit; tiny.main(); livefit.Regression().fit()",
            ],
            env=os.environ | {"PYTHONPATH": str(archive), "NUMBA_CACHE_DIR": ""},
            capture_output=True,
            text=True,
        )
        assert (done.stdout, done.stderr) == (f"True 4.0 {compiled}\n", "")
