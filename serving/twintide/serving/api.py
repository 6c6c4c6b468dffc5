"""The HTTP API."""

import gc
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from urllib.parse import parse_qs

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, NonNegativeInt, TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from twintide.core.errors import TwintideError, UsageError
from twintide.core.syntax import MOST_BYTES
from twintide.serving.lanes import Lanes
from twintide.serving.reader import Reader, UnknownView
from twintide.serving.selection import Selection

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
MOST_BODY_BYTES = 2 * MOST_BYTES
_RESERVED = ("from", "to", "by", "grain", "limit")
_VIEWS = "/v1/views/"
_VIEW_PATH = re.compile(f"{_VIEWS}[^/]+")
_LIMIT = TypeAdapter(NonNegativeInt)
_VIEW_PARAMETERS = {
    "parameters": [
        {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}},
        *({"name": n, "in": "query", "schema": {"type": "integer" if n == "limit" else "string"}} for n in _RESERVED),
    ]
}
_Scalar = str | bool | int | float | None


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sql: str
    params: dict[str, _Scalar | list[_Scalar]] = {}


@dataclass(frozen=True)
class _Shortcut:
    """Takes reads of views straight to their endpoint, since FastAPI's routing would be a quarter of their cost."""

    app: ASGIApp
    view: Callable[[Request], Awaitable[Response]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope.get("method") == "GET" and _VIEW_PATH.fullmatch(scope["path"]):
            app = await self.view(Request(scope))
        await app(scope, receive, send)


def create_app(reader: Reader, hosts: Sequence[str] = LOOPBACK_NAMES) -> FastAPI:
    """Requests must name one of `hosts`, so that a web page can't reach the server under a name of its own."""
    app = FastAPI(title="Twintide", docs_url=None, redoc_url=None)
    lanes = Lanes(reader.render)

    @app.get(f"{_VIEWS}{{name}}", openapi_extra=_VIEW_PARAMETERS)
    async def view(request: Request) -> Response:
        """A view's rows. Any other parameter is a column, and filters on it."""
        name, query = request.scope["path"].rpartition("/")[2], request.scope["query_string"]
        try:
            return Response(await lanes.read(name, _selection(query)), media_type="application/json")
        except TwintideError as error:
            return _refusal(request, error)

    app.add_middleware(_Shortcut, view)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)

    @app.post("/v1/query")
    async def query(request: Request) -> Response:
        """SQL over the views: `{"sql": "… WHERE country = $c", "params": {"c": "SG"}}`."""
        body = bytearray()
        async for chunk in request.stream():
            if len(body := body + chunk) > MOST_BODY_BYTES:
                raise HTTPException(413, f"The body is longer than {MOST_BODY_BYTES:,} bytes.")
        if not request.headers.get("content-type", "").startswith("application/json"):
            raise HTTPException(415, "Send the body with Content-Type: application/json.")
        question = Question.model_validate_json(body)
        rendered = await run_in_threadpool(lambda: reader.query(question.sql, question.params).json())
        return Response(rendered, media_type="application/json")

    for kind in (TwintideError, HTTPException, ValidationError):
        app.add_exception_handler(kind, _refusal)
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise TwintideError(f"Can't listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(app: FastAPI, listener: socket.socket) -> None:
    """Answer until the process is told to stop."""
    # A full collection would stop every request while it walked all that was imported.
    gc.freeze()
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False)).run([listener])


def _selection(query: bytes) -> Selection:
    values: dict[str, list[str]] = parse_qs(query.decode("latin-1"), keep_blank_values=True)
    given = {name: values.pop(name)[-1] for name in _RESERVED if name in values}
    where = tuple((column, tuple(texts)) for column, texts in values.items())
    keys = tuple(key.strip() for key in by.split(",")) if (by := given.get("by")) else None
    try:
        limit = _LIMIT.validate_python(given["limit"]) if "limit" in given else None
    except ValidationError as error:
        raise UsageError(f"query.limit: {error.errors()[0]['msg']}.") from None
    return Selection(where, given.get("from") or None, given.get("to") or None, keys, given.get("grain") or None, limit)


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return JSONResponse({"error": f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}."}, 400)
    status = 404 if isinstance(error, UnknownView) else 400 if isinstance(error, UsageError) else 503
    return JSONResponse({"error": str(error)}, status)
