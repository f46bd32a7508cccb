"""Who may use the HTTP adapter: its address, its token and its certificate."""

import hmac
import logging
import ssl
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from streamcl.errors import BadOption
from streamcl.monitor.exposure import Exposure, is_loopback
from streamcl.service.endpoints import check_clear_text
from streamcl.wire.refusals import Refused

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Access:
    exposure: Exposure
    token: str | None
    tls: ssl.SSLContext | None
    insecure: bool

    def __post_init__(self) -> None:
        host = self.exposure.host
        if self.token == "":
            raise BadOption("the token is empty; make one with `openssl rand -hex 32`")
        if self.token is None and not is_loopback(host):
            problem = f"{host} is beyond loopback, and anyone who reaches it could drop models"
            if not self.insecure:
                raise BadOption(f"{problem}; give --token-file and --cert, or pass --insecure")
            log.warning("%s", problem)
        if self.tls is None:
            check_clear_text("the HTTP port", host, has_credentials=True, insecure=self.insecure)

    def check(self, headers: Mapping[str, str]) -> None:
        """Raise unless a request with these headers is let in."""
        if "Origin" in headers:  # A browser adds it to each POST, and no page is ours.
            raise Refused("a web page may not use this port; call it from a server", "forbidden")
        if not self.exposure.allows(headers.get("Host", "localhost")):
            raise Refused("this host name is not the port's; give --allow-host", "forbidden")
        if self.token and not hmac.compare_digest(self.token.encode(), _offered_token(headers)):
            raise Refused("send the token, as `Authorization: Bearer TOKEN`", "unauthorized")


def _offered_token(headers: Mapping[str, str]) -> bytes:
    """InfluxDB 2's clients name the scheme `Token`, and InfluxDB 1's send it as a password."""
    scheme, _, offered = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(offered).partition(b":")[2]
    return offered.strip().encode(errors="surrogateescape")
