"""forget, alter and rename are durable, count once, and lose no writer's rows."""

import threading

import numpy as np
import pytest

import livefit
from livefit.v1 import livefit_pb2 as pb
from tests.commands import refused, stub_of
from tests.series import HOUR, START, as_dates, assert_ols, readings

T, Y = readings(3000)


def test_repairs_survive_a_kill_and_count_once(server):
    forget = pb.ForgetRowsRequest(stream="old", start=START, end=START + HOUR, key="forget-1")
    rename = pb.RenameStreamRequest(stream="old", to="new", key="rename-1")
    with livefit.connect(server.address, timeout=120) as client, stub_of(server.address) as stub:
        stream = client.stream("old", producer="job")
        stream.extend(as_dates(T), Y)
        stream.alter(y_name="level", y_range=(0, 100))
        assert stub.ForgetRows(forget).rows == 60
        stream.extend(as_dates(T[:5]), [*Y[:4], 65535])
        stream.flush()
        server.crash()
        assert stub.ForgetRows(forget, wait_for_ready=True).rows == 60
        stub.RenameStream(rename)
        client.stream("old").add(1, 2)
        client.flush()
        server.crash()
        stub.RenameStream(rename, wait_for_ready=True)
        assert client.counts() == {"new": 2944, "old": 1}
        stream = client.stream("new", producer="job")
        assert (stream.position(), client.stream("old", producer="job").position()) == (3005, 0)
        assert_ols(stream.fit(), np.delete(T, np.s_[4:60]), np.delete(Y, np.s_[4:60]))
        assert (stream.fit().y_name, stream.fit().skipped) == ("level", {"out_of_range": 1})


def test_writers_go_on_through_alterations(server):
    def write(part):
        with livefit.connect(server.address, timeout=120) as client:
            stream = client.stream("busy")
            for i in range(part, len(T), 2):
                stream.add(T[i], Y[i], at=T[i])
                if i % 50 < 2:
                    stream.flush()

    with livefit.connect(server.address, timeout=120) as client:
        stream, writers = (
            client.stream("busy"),
            [threading.Thread(target=write, args=[i]) for i in (0, 1)],
        )
        for writer in writers:
            writer.start()
        while any(writer.is_alive() for writer in writers):
            for changes in (
                {"window": "1h"},
                {"half_life": 30},
                {"half_life": None, "x_names": "t"},
            ):
                stream.alter(**changes)
        server.crash()
        assert_ols(stream.fit(), T, Y)


def test_fleets_and_members_are_renamed(server):
    with livefit.connect(server.address, timeout=120) as client:
        client.fleet("pumps").extend(np.arange(3000) % 2, as_dates(T), Y)
        member = client.stream("pumps/0", producer="job")
        member.add(T[0], None)
        client.stream("taken/x")
        for old, new, message in (
            ("pumps", "taken", "in the way"),
            ("pumps", "a/b", "must not contain"),
            ("pumps/0", "pumps/1", "exists"),
            ("pumps/0", "alone", "stays in its fleet"),
            ("taken/x", "pumps/9", "is taken"),
            ("taken/x", "taken/x", "is taken"),
        ):
            with pytest.raises(ValueError, match=message):
                client.rename(old, new)
        with pytest.raises(livefit.StreamNotFoundError):
            client.rename("absent", "other")
        client.rename("pumps/0", "pumps/left")
        client.rename("pumps", "wells")
        server.crash()
        assert client.counts() == {"taken/x": 0, "wells/1": 1500, "wells/left": 1500}
        assert client.stream("wells/left", producer="job").position() == 1
        assert_ols(client.stream("wells/left").fit(), T[::2], Y[::2])


def test_a_rename_that_cannot_be_committed_changes_nothing(server):
    with livefit.connect(server.address, timeout=120) as client, stub_of(server.address) as stub:
        client.stream("old").extend(as_dates(T), Y)
        client.flush()
        server.limit_files(1)
        with refused("ABORTED"):
            stub.RenameStream(pb.RenameStreamRequest(stream="old", to="new"))
        server.limit_files()
        assert client.counts() == {"old": 3000}
        assert_ols(client.stream("old").fit(), T, Y)
