"""Authenticates what the ground sends: HMAC-SHA256 over a space packet that holds a rising counter."""

import hmac
from pathlib import Path

from google.protobuf.message import DecodeError

from satbrief.downlink.frames import PACKET_HEADER, space_packet
from satbrief.errors import SatbriefError, UsageError
from satbrief.proto import link_pb2 as wire

MAX_DATAGRAM_BYTES = 1024
_APID = 0x100
_COUNTER_BYTES = 8
_TAG_BYTES = 32
_KEY_BYTES = 32
_MAX_KEY_FILE_BYTES = 1024


class RefusedError(SatbriefError):
    """The datagram is forged, replayed or damaged, and must change nothing."""


def read_key(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(_MAX_KEY_FILE_BYTES + 1)
    try:
        key = bytes.fromhex(content.decode("utf-8-sig"))
    except ValueError:
        key = b""
    if len(key) < _KEY_BYTES or len(content) > _MAX_KEY_FILE_BYTES:
        raise UsageError(
            f"{path} must hold {2 * _KEY_BYTES} or more hex digits and nothing else, as UTF-8 text of at most "
            f"{_MAX_KEY_FILE_BYTES:,} bytes. Make a key with: openssl rand -hex 32"
        )
    return key


def seal(key: bytes, store: int, counter: int, message: wire.Uplink) -> bytes:
    data = counter.to_bytes(_COUNTER_BYTES) + message.SerializeToString() + bytes(_TAG_BYTES)
    signed = space_packet(_APID, counter, data, telecommand=True)[:-_TAG_BYTES]
    return signed + _tag(key, store, signed)


def unseal(key: bytes, store: int, last_counter: int, datagram: bytes) -> tuple[int, wire.Uplink]:
    """Return the counter and the message. The tag is checked before anything is parsed."""
    signed, tag = datagram[:-_TAG_BYTES], datagram[-_TAG_BYTES:]
    if len(datagram) > MAX_DATAGRAM_BYTES or not hmac.compare_digest(tag, _tag(key, store, signed)):
        raise RefusedError("its signature is wrong")
    body = signed[PACKET_HEADER.size :]
    counter = int.from_bytes(body[:_COUNTER_BYTES])
    if not last_counter < counter < 2**63:
        raise RefusedError(f"its counter {counter} does not follow {last_counter}")
    try:
        return counter, wire.Uplink.FromString(body[_COUNTER_BYTES:])
    except DecodeError:
        raise RefusedError("it is not an Uplink message") from None


def _tag(key: bytes, store: int, signed: bytes) -> bytes:
    # A new state folder counts from 0 again. Its id is signed too, so recordings made for an old one stay useless.
    return hmac.digest(key, store.to_bytes(4) + signed, "sha256")
