"""Feeds a station: live over UDP, or from a recording."""

import logging
import mmap
import signal
import time
from contextlib import nullcontext
from pathlib import Path

import anyio

from satbrief.downlink.frames import frames_in
from satbrief.downlink.items import NewerFormatError
from satbrief.errors import SatbriefError
from satbrief.ground.station import Station
from satbrief.settings import Address
from satbrief.udp import udp_endpoint

log = logging.getLogger("satbrief")


def decode_recording(station: Station, path: Path) -> None:
    if path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as recording:
            for frame in frames_in(recording):
                station.hear(frame, None)
    if not station.deframer.good_frames:
        raise SatbriefError(f"{path} holds no intact satbrief frame. A recording is frames with their sync markers.")


async def listen(station: Station, address: Address, uplink: Address | None, record: Path | None) -> None:
    """Run until SIGINT or SIGTERM."""

    async def receive() -> None:
        warned = False
        while True:
            datagram = await endpoint.receive()
            if recording:
                recording.write(datagram)
            try:
                for frame in frames_in(datagram):
                    station.hear(frame, time.time())
            except NewerFormatError as error:
                if not warned:
                    log.error("%s", error)
                warned = True

    with (
        udp_endpoint(address, uplink) as endpoint,
        record.open("ab", buffering=0) if record else nullcontext() as recording,
        anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals,
    ):
        async with anyio.create_task_group() as group:
            group.start_soon(receive)
            if uplink:
                group.start_soon(station.transmit, endpoint.send, time.time)
            log.info("Listening on %s, with %s.", address, f"the uplink to {uplink}" if uplink else "no uplink")
            await anext(signals)
            group.cancel_scope.cancel()
