"""A gRPC server that does nothing, not even parse: the floor under any service."""

import grpc
import uvloop


async def empty(request, context):
    return b""


async def discard(requests, context):
    async for _ in requests:
        yield b""


async def main():
    handlers = {
        "Empty": grpc.unary_unary_rpc_method_handler(empty),
        "Discard": grpc.stream_stream_rpc_method_handler(discard),
    }
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Null", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(main())
