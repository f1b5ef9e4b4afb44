"""Who may read the page and drive it."""

import ipaddress
import os
import re
import secrets
import socket
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from luxfix.errors import InputError

TOKEN_VARIABLE = "LUXFIX_TOKEN"
# Long enough not to be guessed over a network, in characters that a header carries unchanged.
_TOKEN = re.compile(r"[!-~]{16,}")
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::\d+)?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Access:
    """The rules for a server that was asked to listen on `host`, and did so on `address`."""

    host: str
    address: ipaddress.IPv4Address | ipaddress.IPv6Address
    token: str | None = field(repr=False)

    @classmethod
    def of(cls, host: str, address: str) -> Self:
        """The token is the environment's. Without one there, any address but loopback gets a new one."""
        listening, token = ipaddress.ip_address(address), os.environ.get(TOKEN_VARIABLE) or None
        if token and not _TOKEN.fullmatch(token):
            raise InputError(
                f"{TOKEN_VARIABLE} needs 16 characters or more, in ASCII and with no space. "
                "Choose such a token, or unset it to have one made."
            )
        return cls(host, listening, token or (None if listening.is_loopback else secrets.token_urlsafe(18)))

    def link(self, port: int) -> str:
        host = socket.gethostname() if self.address.is_unspecified else self.host
        query = f"?token={quote(self.token, safe='')}" if self.token else ""
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/{query}"

    def refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        """The status and the words with which to refuse a request, or None to serve it."""
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "").lower()
        if not self._is_own(host):
            return (
                403,
                "luxfix does not answer to this name. Use the link that it printed, or its IP address.",
            )
        # A proxy in front may add TLS. Only reading may go without an Origin, as browsers send none for it.
        origins: list[str | None] = [f"http://{host}", f"https://{host}"]
        if request.scope.get("method") in ("GET", "HEAD"):
            origins.append(None)
        # A link on another site may open the page, but nothing there may load a part of it.
        opens_page = path == "/" and headers.get("sec-fetch-dest") == "document"
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not opens_page
        if foreign or headers.get("origin") not in origins:
            return 403, "Only luxfix's own page may ask this."
        # The scripts and styles are the package's own files, and hold nothing of the site.
        if self.token and not path.startswith("/static/"):
            given = request.query_params.get("token") or headers.get("authorization", "").removeprefix(
                "Bearer "
            )
            if not secrets.compare_digest(given.encode(), self.token.encode()):
                return 401, "The token is missing or out of date. Open the whole link that luxfix printed."
        return None

    def _is_own(self, host_header: str) -> bool:
        """Another site can point a name of its own at this address (DNS rebinding), but not one of these."""
        if not (match := _HOST_HEADER.fullmatch(host_header)):
            return False
        name, machine = match[1] or match[2], socket.gethostname().lower()
        try:
            return ipaddress.ip_address(name).is_loopback or not self.address.is_loopback
        except ValueError:
            on_network = () if self.address.is_loopback else (machine, f"{machine}.local")
            return name in ("localhost", self.host.lower(), *on_network)


def guarded(app: ASGIApp, access: Access) -> ASGIApp:
    """The application behind these rules, with the headers that confine its page."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = access.refusal(HTTPConnection(scope))
        answer = PlainTextResponse(refusal[1], refusal[0]) if refusal else app
        await answer(scope, receive, send_with_headers)

    return guard
