"""TLS, and tokens with scopes and prefixes."""

import socket

import pytest
from google.protobuf.message_factory import GetMessageClass

import livefit
from livefit.cli.demo import running_server
from livefit.wire import SERVICE
from tests.certificates import write_certificates
from tests.commands import livefit_command, refused, stub_of

GRANTS = ["admin", "write", "read", "admin site/", "write pumps/7"]
TOKENS = {grant: f"secret-{i}-0123456789" for i, grant in enumerate(GRANTS)}
NEEDS = dict.fromkeys(
    ["DeleteStream", "ResetStream", "ForgetRows", "AlterStream", "RenameStream", "DownloadBackup"],
    "admin",
) | dict.fromkeys(
    ["AddRows", "StreamRows", "MergeSummary", "OpenProducer", "CloseProducer"], "write"
)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    lines = [f"{token} {grant}" for grant, token in TOKENS.items()]
    (folder / "tokens").write_text("# Operators\r\n\r\n" + "\r\n".join(lines[:3]), "utf-8-sig")
    environment = {"LIVEFIT_TOKENS": ";".join(lines[3:]), "LIVEFIT_TOKENS_FILE": folder / "tokens"}
    with (folder / "log").open("w") as log, running_server(env=environment, stderr=log) as started:
        with livefit.connect(started[1], token=TOKENS["admin"]) as client:
            client.stream("private").add(1, 2)
            client.fleet("pumps").extend([7, 8], [1, 1], [2, 2])
        yield started[1]
    assert "secret" not in (folder / "log").read_text()


def call(stub, method, token, name):
    request = GetMessageClass(method.input_type)()
    for field in {"stream", "fleet"} & set(method.input_type.fields_by_name):
        setattr(request, field, name)
    for field, value in {
        "ForgetRows": {"end": 1},
        "GetHistory": {"every": 1},
        "GetChange": {"at": 1},
    }.get(method.name, {}).items():
        setattr(request, field, value)
    if method.name == "GetPosition":
        request.named = "job"
    metadata = [("authorization", f"Bearer {token}")] if token else []
    answer = getattr(stub, method.name)(
        iter([request]) if method.client_streaming else request, 30, metadata
    )
    return next(answer) if method.server_streaming else answer


@pytest.mark.parametrize("method", list(SERVICE.methods), ids=lambda method: method.name)
def test_every_call_checks(guarded, method):
    with stub_of(guarded) as stub:
        for token in (None, "secret-but-unknown-0123"):
            with refused("UNAUTHENTICATED"):
                call(stub, method, token, "private")
        if method.name in NEEDS:
            with refused("PERMISSION_DENIED", "scope"):
                call(
                    stub,
                    method,
                    TOKENS["write" if NEEDS[method.name] == "admin" else "read"],
                    "private",
                )
        for name in ("private", "absent", "site"):
            if method.name == "StreamRows":
                assert call(stub, method, TOKENS["admin site/"], name).refusal.code == 7
            elif method.name == "DownloadBackup":
                with refused("PERMISSION_DENIED", "no prefix"):
                    call(stub, method, TOKENS["admin site/"], name)
            elif not (
                method.name.endswith(("Producer", "Streams", "Alerts"))
                or (name, method.name) == ("site", "CreateFleet")
            ):
                with refused("PERMISSION_DENIED", "site/"):
                    call(stub, method, TOKENS["admin site/"], name)


def test_alerts_are_only_those_of_the_prefix(guarded, connect):
    client = connect(guarded, token=TOKENS["admin"])
    for name in ("site/full", "other/full"):
        client.stream(name, ceiling=1).extend(range(20), [5] * 20, at=range(10**9, 10**9 + 20))
    client.flush()
    with stub_of(guarded) as stub:
        method = SERVICE.methods_by_name["ListAlerts"]
        found = [call(stub, method, TOKENS[grant], "").alerts for grant in ("read", "admin site/")]
    client.delete("site/full")
    assert [{alert.stream for alert in each} for each in found] == [
        {"site/full", "other/full"},
        {"site/full"},
    ]


def test_scopes_and_prefixes_from_python(guarded, connect):
    with pytest.raises(PermissionError, match="needs a token"):
        connect(guarded)
    reader, site, pump = (connect(guarded, token=TOKENS[g]) for g in ("read", *GRANTS[3:]))
    stream = reader.stream("private")
    stream.add(1, 2)
    with pytest.raises(livefit.DeliveryError, match="scope write"):
        stream.flush()
    assert next(stream.watch()).n == 1
    with pytest.raises(livefit.AccessError):
        reader.stream("new")
    site.fleet("site").add("a", 1, 2)
    assert (site.streams(), site.streams("p"), site.fleets()) == (["site/a"], [], ["site"])
    site.delete("site")
    own = pump.stream("pumps/7")
    own.add(2, 3)
    assert (own.fit().n > 1, pump.streams(), pump.fleets()) == (True, ["pumps/7"], [])
    for forbidden in (lambda: pump.stream("pumps/8"), lambda: pump.fleet("pumps")):
        with pytest.raises(livefit.AccessError):
            forbidden()


@pytest.mark.parametrize("mutual", [False, True])
@pytest.mark.slow
def test_tls(tmp_path, connect_as, mutual):
    files = write_certificates(tmp_path)
    flags = ["--tls-cert", files / "server", "--tls-key", files / "server-key"]
    flags += ["--tls-client-ca", files / "ca"] * mutual
    good = {"ca": files / "ca"} | (
        {"cert": files / "client", "key": files / "client-key"} if mutual else {}
    )
    with running_server(*flags) as (_, address, _):
        for n, flavour in enumerate(["sync", "asyncio"], 1):
            client = connect_as(flavour, address, **good)
            client.stream("s").add(1, 2)
            assert client.stream("s").fit().n == n
            client.close()
        for bad in [{}, *[{"ca": files / "ca"}] * mutual]:
            with pytest.raises(livefit.UnreachableError):
                livefit.connect(address, **bad)
        with pytest.raises(livefit.UnreachableError, match="TLS"):
            livefit.connect(address, tls=True)


@pytest.mark.parametrize(
    ("flags", "tokens", "message"),
    [
        ([], None, "add --insecure"),
        ([], "secret-0123456789abc admin", "add --insecure"),
        (["--tls-cert=server", "--tls-key=server-key"], None, "add --insecure"),
        (["--tls-cert=server"], None, "needs both"),
        (["--tls-cert=server", "--tls-key=client-key"], None, "fits the certificate"),
        ([], "", "holds no token"),
        ([], "admin secret-0123456789abc", "entry 1: expected"),
        ([], "secret admin", "16+"),
    ],
)
def test_an_open_address_needs_tls_and_tokens(tmp_path, monkeypatch, flags, tokens, message):
    monkeypatch.chdir(write_certificates(tmp_path))
    environment = {} if tokens is None else {"LIVEFIT_TOKENS": tokens}
    with socket.create_server(("127.0.0.1", 0)) as ours:  # Taken, so that nothing can open.
        listen = f"--listen=0.0.0.0:{ours.getsockname()[1]}"
        done = livefit_command("serve", "--memory", listen, *flags, **environment)
    assert (done.returncode, message in done.stderr, "secret" in done.stderr) == (2, True, False)
