"""The read-only HTTP routes, served on a thread beside the miner."""

import ipaddress
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from phrasetide.runner import Runner
from phrasetide.state.errors import PhrasetideError
from phrasetide.web.metrics import registry

log = logging.getLogger(__name__)

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def application(runner: Runner, hosts: list[str]) -> Starlette:
    collectors = registry(runner)

    async def index(_request: Request) -> Response:
        return PlainTextResponse("phrasetide serves /api/snapshot, /metrics, /healthz and /readyz\n")

    async def snapshot(_request: Request) -> Response:
        if latest := runner.publisher.latest:
            return Response(latest[1], media_type="application/json", headers=_HEADERS)
        return JSONResponse(
            {"error": "no snapshot has been published yet"}, 503, {"Retry-After": "1", **_HEADERS}
        )

    async def metrics(_request: Request) -> Response:
        return Response(generate_latest(collectors), media_type=CONTENT_TYPE_LATEST, headers=_HEADERS)

    async def healthy(_request: Request) -> Response:
        return PlainTextResponse("ok\n", headers=_HEADERS)

    async def ready(_request: Request) -> Response:
        if runner.is_ready() and runner.publisher.latest:
            return PlainTextResponse("ready\n", headers=_HEADERS)
        reason = "an input cannot be reached" if runner.started and not runner.is_ready() else "starting"
        return PlainTextResponse(f"{reason}\n", 503, _HEADERS)

    routes = {
        "/": index,
        "/api/snapshot": snapshot,
        "/metrics": metrics,
        "/healthz": healthy,
        "/readyz": ready,
    }
    return Starlette(
        routes=[Route(path, handler) for path, handler in routes.items()],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)],
    )


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise PhrasetideError(
            f"cannot listen on {host}:{port} ({error.strerror}); choose another --listen, or --no-listen"
        ) from error


@contextmanager
def serving(runner: Runner, listener: socket.socket) -> Iterator[None]:
    address, port = listener.getsockname()[:2]
    host = f"[{address}]" if ":" in address else address
    # On loopback, any other Host is a web page that has pointed its own name here.
    hosts = [host, "localhost"] if ipaddress.ip_address(address).is_loopback else ["*"]
    config = uvicorn.Config(
        application(runner, hosts),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="phrasetide-http", daemon=True)
    thread.start()
    log.info("serving http://%s:%d/", host, port)
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(timeout=2)
