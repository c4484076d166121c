"""One polite request for a feed."""

import asyncio
import hashlib
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx

from phrasetide.sources.limits import LARGEST_FEED, MB
from phrasetide.state.errors import InputError, SettingsError

TIMEOUT_S = 30.0
_LONGEST_WAIT_S = 86_400
_ZIPPED_BLOCK = 4096


class FetchError(InputError):
    def __init__(self, message: str, wait_s: float = 0) -> None:
        super().__init__(message)
        self.wait_s = wait_s


class Reply(NamedTuple):
    body: bytes | None
    """None if the feed has not changed."""
    content_type: str
    etag: str
    modified: str
    fresh_s: float


def public_name(url: str) -> str:
    """A URL without its credentials. A query often holds a key, so a digest stands for it."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise SettingsError("a feed's address is malformed; write https://host/path") from None
    query = f"?{hashlib.sha256(parts.query.encode()).hexdigest()[:6]}" if parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}{query}"


def new_client() -> httpx.AsyncClient:
    headers = {
        "User-Agent": f"phrasetide/{version('phrasetide')} (feed reader)",
        "Accept": "application/rss+xml, application/atom+xml, application/feed+json, application/xml, */*;q=0.1",
        "Accept-Encoding": "gzip",  # the others can blow up far more in one step
    }
    # No shared limit on connections, or slow feeds could use it up.
    return httpx.AsyncClient(
        headers=headers, timeout=None, limits=httpx.Limits(max_connections=None), max_redirects=5
    )


async def fetch(client: httpx.AsyncClient, url: str, etag: str, modified: str) -> Reply:
    name = public_name(url)
    conditions = {"If-None-Match": etag, "If-Modified-Since": modified}
    try:
        async with asyncio.timeout(TIMEOUT_S):
            request = client.build_request(
                "GET", url, headers={key: value for key, value in conditions.items() if value}
            )
            for _ in range(client.max_redirects + 1):
                # Followed here, since httpx would read the body of a redirect with no limit.
                response = await client.send(request, stream=True)
                try:
                    if response.next_request is None:
                        return await _read(response, name)
                    request = response.next_request
                finally:
                    await response.aclose()
            raise FetchError(f"{name} redirects in a loop; check its address")
    except TimeoutError:
        raise FetchError(f"{name} did not answer in full within {TIMEOUT_S:g} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
        cause = re.sub(r"\S*://\S*", "its address", str(error)) or type(error).__name__
        raise FetchError(f"cannot fetch {name} ({cause}); check its address") from None


async def _read(response: httpx.Response, name: str) -> Reply:
    headers = response.headers
    if response.status_code not in (200, 304):
        reason = httpx.codes.get_reason_phrase(response.status_code)
        raise FetchError(
            f"{name} answered {response.status_code} {reason}", _retry_after(headers.get("Retry-After", ""))
        )
    if headers.get("Content-Encoding", "gzip").lower() not in ("gzip", "identity", "deflate", ""):
        raise FetchError(f"{name} is compressed in a way that was not asked for")
    body = bytearray()
    # httpx unzips each block whole, and a block may grow a thousandfold.
    in_small_blocks = httpx.Response(200, headers=headers, content=response.aiter_raw(_ZIPPED_BLOCK))
    async for block in in_small_blocks.aiter_bytes():
        body += block
        if len(body) > LARGEST_FEED:
            raise FetchError(f"{name} is larger than {LARGEST_FEED // MB} MB")
    age = re.search(r"max-age=(\d{1,9})", headers.get("Cache-Control", ""))
    etag, modified = (
        value if (value := headers.get(key, "")).isascii() else "" for key in ("ETag", "Last-Modified")
    )
    content = bytes(body) if response.status_code == 200 else None
    return Reply(content, headers.get("Content-Type", ""), etag, modified, float(age[1]) if age else 0)


def _retry_after(value: str) -> float:
    with suppress(ValueError, OverflowError):
        seconds = (
            float(value) if value.isdecimal() else parsedate_to_datetime(value).timestamp() - time.time()
        )
        return min(seconds, _LONGEST_WAIT_S)
    return 0
