"""Send HTTP requests without showing their addresses. This imports httpx, so import it only where it is needed."""

import os
import socket
import ssl
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass, proxy_bypass_environment  # type: ignore[attr-defined]

import httpx


class _UnusableProxyError(httpx.TransportError):
    """The environment names a proxy in a form that httpx cannot use."""


_CAUSES: dict[type[BaseException], str] = {
    _UnusableProxyError: "http_proxy or https_proxy is malformed",
    httpx.ConnectTimeout: "no connection could be made in time",
    httpx.ReadTimeout: "no answer in time",
    httpx.WriteTimeout: "no answer in time",
    httpx.TooManyRedirects: "it redirects in a loop",
    httpx.ProxyError: "the proxy refused",
    httpx.DecodingError: "its compression is damaged",
    httpx.RemoteProtocolError: "its answer is cut short, or is not HTTP",
    httpx.ConnectError: "no connection could be made",
    httpx.InvalidURL: "the address is malformed",
}


class Proxies:
    """The proxies that the environment names. With `use_all_proxy`, that variable serves where a scheme has none."""

    def __init__(self, *, use_all_proxy: bool) -> None:
        self._settings = getproxies()
        self._fallback = self._settings.get("all") if use_all_proxy else None
        self._system_exempts = lru_cache(4096)(proxy_bypass)  # on macOS it may look the host up

    def of(self, url: httpx.URL) -> str | None:
        """Give the URL of the proxy through which an address is reached, or None if it is reached directly."""
        proxy = self._settings.get(url.scheme) or self._fallback
        if not proxy or self._is_exempt(url):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _is_exempt(self, url: httpx.URL) -> bool:
        hosts = (url.host, url.netloc.decode())
        # People write whole URLs in no_proxy, which the standard library does not expect.
        entries = (
            each.rpartition("://")[2].partition("/")[0] for each in self._settings.get("no", "").split(",")
        )
        is_listed = (
            proxy_bypass_environment(host, {"no": entry.strip()}) for entry in entries for host in hosts
        )
        return any(is_listed) or bool(self._system_exempts(hosts[1]))


class SystemTransport(httpx.BaseTransport):
    """Sends each request on a new connection, trusting the system's certificates, through the environment's proxy.

    httpx by itself trusts only certifi's certificates, so not a company's own, and its client fails as a whole on
    a proxy setting that it cannot read, even one that does not apply. Unlike a client, a transport neither logs
    URLs nor follows redirects.
    """

    def __init__(self, timeout_s: float) -> None:
        self._timeout = httpx.Timeout(timeout_s).as_dict()
        self._proxies = Proxies(use_all_proxy=False)
        self._transports: dict[str | None, httpx.HTTPTransport] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.extensions = {**request.extensions, "timeout": self._timeout}
        if (proxy := self._proxies.of(request.url)) not in self._transports:
            self._transports[proxy] = _new_transport(proxy)
        return self._transports[proxy].handle_request(request)

    def close(self) -> None:
        for transport in self._transports.values():
            transport.close()


def _new_transport(proxy: str | None) -> httpx.HTTPTransport:
    try:
        return httpx.HTTPTransport(
            verify=ssl.create_default_context(),
            proxy=proxy,
            limits=httpx.Limits(max_keepalive_connections=0),
        )
    except (ValueError, httpx.InvalidURL):
        raise _UnusableProxyError("") from None  # its address may hold a password


def failure_cause(error: BaseException) -> str:
    """Say why a request failed, in the system's words or in ours, since a library's message may quote the address."""
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, ssl.SSLError):
            return f"TLS failed ({getattr(inner, 'verify_message', None) or inner.reason})"
        if isinstance(inner, OSError) and inner.errno:
            return str(inner.strerror) if isinstance(inner, socket.gaierror) else os.strerror(inner.errno)
        inner = inner.__cause__ or inner.__context__
    return _CAUSES.get(type(error), type(error).__name__)
