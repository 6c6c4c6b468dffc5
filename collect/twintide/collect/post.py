"""Records in the body of an HTTP POST, which is read as a file of the source would be."""

import asyncio
import hmac
import socket
from io import BytesIO
from threading import Thread

import pyarrow.compute as pc
import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from twintide.collect.groups import MOST_RECORD_BYTES, Group, groups_of
from twintide.collect.job import Job
from twintide.collect.spool import Spool
from twintide.core.inputs.files import Unreadable
from twintide.core.inputs.records import read_records
from twintide.core.project.collectors import Http
from twintide.core.state.parts import Progress

MOST_REQUEST_BYTES = 8 << 20
MOST_REQUESTS = 32
"""So many bodies are held at once. Further requests wait, unread."""
_MOST_CONNECTIONS = 1024
_BODY_SECONDS = 60
_TOO_LARGE = f"A request can have {MOST_REQUEST_BYTES:,} bytes. Send its records in several."


def receive(job: Job, settings: Http, listener: socket.socket, spool: Spool) -> None:
    config = uvicorn.Config(
        _app(job, settings, spool),
        log_level="error",
        access_log=False,
        proxy_headers=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)

    def end() -> None:
        job.stop.wait()
        server.should_exit = True

    Thread(target=end, daemon=True).start()
    server.run([listener.dup()])


def _app(job: Job, settings: Http, spool: Spool) -> FastAPI:
    token = None if settings.token is None else job.reveal(settings.token, "http.token")
    if token == "":
        raise job.fault("http.token", "this is empty. Give a long random text.")
    app, turns = FastAPI(openapi_url=None), asyncio.Semaphore(MOST_REQUESTS)

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> JSONResponse:
        job.meter.refused.inc()
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    @app.post("/")
    async def take(request: Request) -> JSONResponse:
        _require_access(request, settings, token)
        if int(request.headers.get("content-length", 0)) > MOST_REQUEST_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        async with turns:
            groups = await run_in_threadpool(_records, job, await _body(request))
            if not await run_in_threadpool(spool.append, groups):
                raise HTTPException(503, "The spool is full. Send these records again later.", {"Retry-After": "5"})
        return JSONResponse({"records": sum(len(group.values) for group in groups)})

    return app


def _require_access(request: Request, settings: Http, token: str | None) -> None:
    if not (request.client and settings.admits(request.client.host)):
        raise HTTPException(403, "This address isn't in the collector's `allow`.")
    if token is None:
        if "origin" in request.headers:
            raise HTTPException(403, "A web page can send records only to a collector that has a token.")
    elif not hmac.compare_digest(
        request.headers.get("authorization", "").encode("latin-1"), f"Bearer {token}".encode()
    ):
        raise HTTPException(401, "Send the header `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})


async def _body(request: Request) -> BytesIO:
    body = BytesIO()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for part in request.stream():
                if body.tell() + len(part) > MOST_REQUEST_BYTES:
                    raise HTTPException(413, _TOO_LARGE)
                body.write(part)
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"The body didn't arrive within {_BODY_SECONDS} seconds. Send it again.") from None
    body.seek(0)
    return body


def _records(job: Job, body: BytesIO) -> list[Group]:
    groups, size = [], 0
    found = read_records(body, "The body", job.source, Progress(), complete=True)
    try:
        for group in groups_of(records for records, _ in found):
            if len(group.fitting().values) < len(group.values):
                raise HTTPException(413, f"A record can have {MOST_RECORD_BYTES:,} bytes. Nothing was taken.")
            if (size := size + pc.sum(pc.binary_length(group.values)).as_py()) > MOST_REQUEST_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            groups.append(group)
    except Unreadable as error:
        raise HTTPException(400, str(error)) from None
    return groups
