"""One end of a UDP link, for the daemon and the ground station alike."""

import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import anyio

from satbrief.errors import SatbriefError
from satbrief.settings import Address

_MAX_DATAGRAM_BYTES = 65_535


class UdpEndpoint:
    def __init__(self, inward: socket.socket | None, outward: tuple[socket.socket, Any] | None) -> None:
        self._inward = inward
        self._outward = outward
        self._failing = False

    async def send(self, datagram: bytes) -> None:
        """A datagram that cannot be sent is a lost one, which the protocol allows for."""
        assert self._outward
        try:
            self._outward[0].sendto(datagram, self._outward[1])
            self._failing = False
        except OSError as error:
            if not self._failing:
                logging.getLogger("satbrief").warning("Datagrams cannot be sent: %s.", error)
            self._failing = True

    async def receive(self) -> bytes:
        if self._inward is None:
            await anyio.sleep_forever()
        assert self._inward
        while True:
            await anyio.wait_readable(self._inward)
            with suppress(BlockingIOError):
                return self._inward.recv(_MAX_DATAGRAM_BYTES)


@contextmanager
def udp_endpoint(listen: Address | None, send_to: Address | None) -> Iterator[UdpEndpoint]:
    with ExitStack() as sockets:

        def opened(address: Address, bind: bool) -> tuple[socket.socket, Any]:
            try:
                family, kind, _, _, place = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_DGRAM)[0]
                end = sockets.enter_context(socket.socket(family, kind | socket.SOCK_NONBLOCK))
                if bind:
                    end.bind(place)
            except (OSError, UnicodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not a host name"
                raise SatbriefError(f"UDP address {address} cannot be used: {cause}.") from None
            return end, place

        yield UdpEndpoint(opened(listen, True)[0] if listen else None, opened(send_to, False) if send_to else None)
