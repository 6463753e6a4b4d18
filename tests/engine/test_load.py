"""The short forms of `python -m benchmarks.endurance`."""

from tests import load


def test_many_sensors_and_watchers(tmp_path):
    counted, watched, _, memory = load.soak(tmp_path, 100, watchers=20, seconds=3, at_each_door=5)
    assert (counted, watched) == (375, 20)
    assert sum(memory[-1] - memory[len(memory) // 2]) < 20


def test_a_restart_with_a_large_store(tmp_path):
    assert set(load.restart(tmp_path, members=30_000, streams=100)) == {"a stream", "a member"}
