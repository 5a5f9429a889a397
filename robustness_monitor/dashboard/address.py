"""Where the dashboard listens, and whom it answers."""

import hmac
import ipaddress
import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress

from corruption_injector.errors import InputError

LOOPBACK = "127.0.0.1"
_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,}")
_MAKE_TOKEN = "Make one with: python3 -c 'import secrets; print(secrets.token_urlsafe())'"
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d+)?")


class Address:
    """The dashboard's listening socket.

    It listens from the start, so that a bad address stops a command before it has done anything.
    """

    def __init__(self, port: int, host: str = LOOPBACK, token: str | None = None) -> None:
        if token is not None and not _TOKEN.fullmatch(token):
            raise InputError(f"A token needs 16 or more letters, digits, or any of . _ ~ -. {_MAKE_TOKEN}")
        if token is None and not _is_loopback(host):
            raise InputError(f"On '{host}', others could inject faults, so --token is needed. {_MAKE_TOKEN}")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self.socket = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
            raise InputError(
                f"The dashboard cannot listen on {host}, port {port}: {cause}. "
                "It needs an address of this machine, and --port 0 picks a free port."
            ) from error
        self._token = token
        self._host, self.port = self.socket.getsockname()[:2]

    @property
    def url(self) -> str:
        """The token is in the fragment, which a browser sends to no one."""
        host = socket.gethostname() if ipaddress.ip_address(self._host).is_unspecified else self._host
        fragment = f"#token={self._token}" if self._token else ""
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}/{fragment}"

    def refusal(self, headers: Mapping[str, str], *, is_data: bool) -> tuple[int, str] | None:
        """The status and the reason. The page's own files hold no data, so they need no token."""
        host = headers.get("Host", "").lower()
        # A name that its owner points at 127.0.0.1 would make a stranger's page our own origin.
        if self._token is None and not _is_loopback(_host_name(host)):
            return 403, "Without a token, the dashboard answers only as localhost or 127.0.0.1."
        if not is_data:
            return None
        is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
        if is_foreign or headers.get("Origin", f"://{host}").lower().partition("://")[2] != host:
            return 403, "Other web pages may not use the dashboard."
        given = headers.get("Authorization", "").encode(errors="replace")
        if self._token and not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            return 401, "This dashboard needs its token. Open the whole address that the monitor printed."
        return None

    def close(self) -> None:
        self.socket.close()


def _host_name(header: str) -> str:
    match = _HOST_HEADER.fullmatch(header)
    return (match[1] or match[2]) if match else ""


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
