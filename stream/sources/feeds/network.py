"""Reach a feed's server through the environment's proxy, and never at a private address that a stranger chose."""

import asyncio
import ipaddress
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import zip_longest

import httpx

from phrasetide.support.errors import InputError
from phrasetide.support.http_client import Proxies

_CONNECT_S = 4.0
"""The time that one of a host's addresses is given while there are others to try."""
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class RouteError(InputError):
    """A request was not sent. The message goes on from a feed's name."""


async def look_up(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))


def new_transport(proxy: str | None) -> httpx.AsyncBaseTransport:
    # No limit, or slow feeds could use it up. No reuse, since two hosts may share an address but not a certificate.
    return httpx.AsyncHTTPTransport(
        proxy=proxy, limits=httpx.Limits(max_connections=None, max_keepalive_connections=0)
    )


class FeedNetwork:
    """Sends single HTTP requests for feeds.

    It does without httpx's client, which logs each URL and fails as a whole on a proxy setting that it cannot read.
    """

    def __init__(
        self,
        transport: Callable[[str | None], httpx.AsyncBaseTransport] = new_transport,
        resolve: Callable[[str], Awaitable[list[str]]] = look_up,
    ) -> None:
        self._new_transport = transport
        self._resolve = resolve
        self._proxies = Proxies(use_all_proxy=True)
        self._transports: dict[str | None, httpx.AsyncBaseTransport] = {}

    async def send(self, request: httpx.Request, *, may_be_private: bool) -> httpx.Response:
        """Send a request. Unless it `may_be_private`, a host with a private address raises RouteError."""
        proxy = self._proxies.of(request.url)
        transport, host = self._transport(proxy), request.url.raw_host.decode()
        if may_be_private:
            return await transport.handle_async_request(request)
        if proxy:  # it makes the connection, and may know names that we do not
            with suppress(OSError):
                await self._public_addresses(host)
            return await transport.handle_async_request(request)
        *others, last = await self._public_addresses(host)
        for address in others:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await transport.handle_async_request(_pinned(request, address, _CONNECT_S))
        return await transport.handle_async_request(_pinned(request, last, None))

    def has_proxy(self) -> bool:
        """Whether any request so far has gone through a proxy."""
        return any(self._transports)

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    async def _public_addresses(self, host: str) -> list[str]:
        try:
            addresses = [str(ipaddress.ip_address(host))]
        except ValueError:
            addresses = await self._resolve(host)
        if not all(map(_is_public, addresses)):
            raise RouteError(
                f"leads to {host}, which is a private address; if you trust it, give that feed's own URL with --input"
            )
        # IPv6 and IPv4 take turns, since a machine often has only one that works.
        families = ([each for each in addresses if (":" in each) == is_v6] for is_v6 in (False, True))
        return [address for pair in zip_longest(*families) for address in pair if address]

    def _transport(self, proxy: str | None) -> httpx.AsyncBaseTransport:
        if proxy not in self._transports:
            try:
                self._transports[proxy] = self._new_transport(proxy)
            except (ValueError, httpx.InvalidURL):
                raise RouteError(
                    "has a proxy that cannot be used; write http_proxy, https_proxy and all_proxy as "
                    "http://host:port or socks5://host:port"
                ) from None
        return self._transports[proxy]


def _pinned(request: httpx.Request, address: str, connect_s: float | None) -> httpx.Request:
    """Aim the request at the very address that was checked, since a second lookup could give another."""
    extensions = {"sni_hostname": request.url.raw_host.decode(), "timeout": {"connect": connect_s}}
    return httpx.Request(
        request.method, request.url.copy_with(host=address), headers=request.headers, extensions=extensions
    )


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return _is_public(str(inner))
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved
