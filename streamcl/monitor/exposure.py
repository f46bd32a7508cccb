"""Who can reach an HTTP port, which decides the requests that it answers and what it shows."""

import ipaddress
import re
from collections.abc import Sequence
from typing import NamedTuple


class Exposure(NamedTuple):
    """The address that an HTTP server binds, with the settings that say who else reaches it."""

    host: str
    port: int
    allowed_hosts: Sequence[str] = ()
    """Other names for a loopback port, such as a reverse proxy's."""
    show_readings: bool | None = None

    def allows(self, host_header: str) -> bool:
        """Whether to answer a request that has this `Host`.

        By DNS rebinding, any site's page can reach a loopback port, but only under its own name.

        >>> exposure = Exposure("127.0.0.1", 9555, ["plant.example"])
        >>> [exposure.allows(each) for each in ("[::1]:9555", "Plant.example", "other.example:80")]
        [True, True, False]
        """
        name = _host_name(host_header)
        is_own = is_loopback(name) or name in map(_host_name, self.allowed_hosts)
        return is_own or not is_loopback(self.host)

    @property
    def shows_readings(self) -> bool:
        """Whether readings and answers may be served. By default, only to this machine."""
        if self.show_readings is not None:
            return self.show_readings
        return is_loopback(self.host) and not self.allowed_hosts


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _host_name(address: str) -> str:
    """The port is left out, since a tunnel changes it."""
    return re.sub(r":\d*$", "", address.strip()).lower()
