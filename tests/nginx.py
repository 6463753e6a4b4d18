"""A real nginx on loopback, in front of a server of our own."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.reference import require

_SETTINGS = """
daemon off; master_process off; pid {folder}/pid;
events {{}}
http {{
    access_log off; {temporary} {extra}
    server {{ listen {grpc} http2; location / {{ grpc_pass {server.address}; }} }}
    server {{ listen {http}; location / {{ proxy_pass {server.url}; }} }}
}}
"""


@contextlib.contextmanager
def nginx(server, extra=""):
    """Yields its gRPC address and its URL. Limits and timeouts are nginx's own but for `extra`."""
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    require(program, "nginx on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        addresses = a.getsockname(), b.getsockname()
    grpc, http = (f"{host}:{port}" for host, port in addresses)
    with tempfile.TemporaryDirectory() as folder:
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        temporary = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        settings, log = Path(folder, "nginx.conf"), Path(folder, "log")
        settings.write_text(
            _SETTINGS.format(
                folder=folder, temporary=temporary, extra=extra, grpc=grpc, http=http, server=server
            )
        )
        with subprocess.Popen([program, "-c", settings, "-e", log]) as process:
            try:
                while not Path(folder, "pid").exists():  # It is written once the ports are open.
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.01)
                yield grpc, f"http://{http}"
            finally:
                process.kill()
