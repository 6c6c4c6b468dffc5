"""The HTTP API."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.exceptions import HTTPException

from twintide.core.errors import TwintideError, UsageError
from twintide.core.syntax import MOST_BYTES
from twintide.serving.reader import Reader

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
MOST_BODY_BYTES = 2 * MOST_BYTES
_RESERVED = ("from", "to", "by", "grain", "limit")
_Scalar = str | bool | int | float | None


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sql: str
    params: dict[str, _Scalar | list[_Scalar]] = {}


def create_app(reader: Reader, hosts: Sequence[str] = LOOPBACK_NAMES) -> FastAPI:
    """Requests must name one of `hosts`, so that a web page can't reach the server under a name of its own."""
    app = FastAPI(title="Twintide", docs_url=None, redoc_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)

    @app.get("/v1/views/{name}")
    def view(
        request: Request,
        name: str,
        start: Annotated[str | None, Query(alias="from")] = None,
        end: Annotated[str | None, Query(alias="to")] = None,
        by: str | None = None,
        grain: str | None = None,
        limit: Annotated[int | None, Query(ge=0)] = None,
    ) -> Response:
        """A view's rows. Any other parameter is a column, and filters on it."""
        if name.lower() not in map(str.lower, reader.snapshot().definitions.views):
            raise HTTPException(404, f"There is no view {name}.")
        given = request.query_params
        where = {column: given.getlist(column) for column in given if column not in _RESERVED}
        keys = [key.strip() for key in by.split(",")] if by else None
        answer = reader.view(
            name, where=where, start=start or None, end=end or None, by=keys, grain=grain or None, limit=limit
        )
        return Response(answer.json(), media_type="application/json")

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

    for kind in (TwintideError, HTTPException, ValidationError, RequestValidationError):
        app.add_exception_handler(kind, _refusal)
    return app


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, ValidationError | RequestValidationError):
        fault = error.errors()[0]
        return JSONResponse({"error": f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}."}, 400)
    return JSONResponse({"error": str(error)}, 400 if isinstance(error, UsageError) else 503)
