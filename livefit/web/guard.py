"""Keep other sites' pages away from the server."""

from urllib.parse import urlsplit

from aiohttp import web

from livefit.errors import AccessError
from livefit.wire import calls

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def names_loopback(host: str) -> bool:
    """Whether a Host header does, or is absent."""
    return not host or calls.is_loopback(urlsplit(f"//{host}").hostname or "")


def check_sender(request: web.Request, only_loopback: bool) -> None:
    """A browser sends any site's requests to loopback, and lets a site give that its own name."""
    host, headers = request.headers.get("Host", ""), request.headers
    if only_loopback and not names_loopback(host):
        raise AccessError("a server without tokens answers only to localhost or its address")
    # A proxy may rewrite Host, and the page asks for its scripts with an Origin. They hold no data.
    public = request.path.startswith("/static/")
    foreign = not public and "Origin" in headers and urlsplit(headers["Origin"]).netloc != host
    # Following a link to the page is harmless.
    fetched = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if foreign or (fetched and request.path != "/"):
        raise AccessError("pages of other origins may not call this server")
    # Agents send other types. A browser would have named its origin.
    needs_json = request.method in ("POST", "PUT", "PATCH") and request.path.startswith("/v1/")
    if needs_json and request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(
            text="send 'Content-Type: application/json', as curl --json does"
        )
