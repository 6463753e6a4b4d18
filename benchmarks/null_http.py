"""An HTTP endpoint that only parses its body."""

import json
import socket

from aiohttp import web


async def parse(request):
    return web.json_response({"used": len(json.loads(await request.read())["y"])})


if __name__ == "__main__":
    app, listener = web.Application(client_max_size=2**22), socket.create_server(("127.0.0.1", 0))
    app.add_routes([web.post("/{path:.*}", parse)])
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
