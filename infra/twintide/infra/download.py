"""Downloading pinned jars, so that a file under its final name is always whole and verified."""

import hashlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import httpx
from rich.console import Console
from rich.progress import track
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from twintide.core.errors import TwintideError
from twintide.infra.maven import find_repository
from twintide.infra.pin import Pin

_WAY_OUT = "Try again, or set TWINTIDE_MAVEN_URL to a mirror of Maven Central that works."


def download(targets: Mapping[Pin, Path], description: str) -> None:
    repository = find_repository()
    with (
        httpx.Client(base_url=repository.url, auth=repository.credentials, follow_redirects=True, timeout=60) as client,
        ThreadPoolExecutor(max_workers=8) as pool,
    ):
        saved = pool.map(lambda pin: _save(_verified(client, repository.host, pin), targets[pin]), targets)
        list(track(saved, description, total=len(targets), console=Console(stderr=True)))


def _verified(client: httpx.Client, host: str, pin: Pin) -> bytes:
    # httpx's own messages aren't chained, because they can quote a URL with its password.
    try:
        content = _get(client, pin.path)
    except httpx.HTTPStatusError as error:
        raise TwintideError(f"{host} answered {error.response.status_code} for {pin.coordinates}. {_WAY_OUT}") from None
    except httpx.RequestError as error:
        raise TwintideError(f"Can't download {pin.coordinates} from {host}: {error}. {_WAY_OUT}") from None
    if hashlib.sha256(content).hexdigest() != pin.sha256:
        raise TwintideError(f"{pin.coordinates} from {host} doesn't match its pinned checksum. {_WAY_OUT}")
    return content


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error
    return isinstance(error, httpx.TransportError)


@retry(retry=retry_if_exception(_is_transient), stop=stop_after_attempt(3), wait=wait_exponential(0.25), reraise=True)
def _get(client: httpx.Client, path: str) -> bytes:
    return client.get(path).raise_for_status().content


def _save(content: bytes, target: Path) -> None:
    # Concurrent callers each write a file of their own, and rename the same bytes into place.
    partial = target.with_suffix(f".{uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(target)
    except OSError as error:
        raise TwintideError(f"Can't write {target}: {error.strerror}. Set TWINTIDE_HOME to another folder.") from error
