"""CCSDS space packets (133.0-B) in TM transfer frames (132.0-B), each with a sync marker and a CRC."""

import struct
from binascii import crc_hqx
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from mmap import mmap

SYNC_MARKER = bytes.fromhex("1ACFFC1D")
FRAME_BYTES = 1024
"""With the marker."""
IDLE_APID = 2047
IDLE_CHANNEL = 7

# After the primary header comes a secondary one: its length, the upper 24 bits of the channel's count, and the store.
_FRAME_HEADER = struct.Struct(">4sHBBHII")
_SECONDARY_LENGTH = 7 << 24
_STATUS = 0x9800
"""A secondary header is present, and the data field holds packets in forward order."""
_NO_HEADER = 0x7FF
_ONLY_IDLE = 0x7FE
DATA_BYTES = FRAME_BYTES - _FRAME_HEADER.size - 2

PACKET_HEADER = struct.Struct(">HHH")
_UNSEGMENTED = 0xC000
_IDLE_FILL = b"\x55"


def space_packet(apid: int, count: int, data: bytes, *, telecommand: bool = False) -> bytes:
    return PACKET_HEADER.pack(telecommand << 12 | apid, _UNSEGMENTED | count % 0x4000, len(data) - 1) + data


@dataclass(frozen=True, slots=True)
class Packet:
    store: int
    apid: int
    data: bytes


class _Stream:
    def __init__(self) -> None:
        self.waiting = bytearray()
        self.starts: deque[int] = deque()
        self.spill = 0
        """How many of the waiting bytes are only the end of an idle packet."""


class Framer:
    """Packs packets into frames. Each virtual channel is a stream of its own."""

    def __init__(self, spacecraft_id: int, store: int, first_count: int = 0) -> None:
        self._spacecraft_id = spacecraft_id
        self._store = store
        self._first_count = first_count
        self._frames: Counter[int] = Counter()
        self._packets: Counter[int] = Counter()
        self._streams: dict[int, _Stream] = {}

    def room(self, channel: int) -> int:
        return DATA_BYTES - len(self._stream(channel).waiting)

    def holds_data(self, channel: int) -> bool:
        return len(self._stream(channel).waiting) > self._stream(channel).spill

    def add(self, channel: int, apid: int, data: bytes) -> None:
        stream = self._stream(channel)
        stream.starts.append(len(stream.waiting))
        stream.waiting += space_packet(apid, self._packets[apid], data)
        self._packets[apid] += 1

    def frame(self, channel: int) -> bytes:
        """Return the channel's next frame, filled up with an idle packet if need be."""
        stream = self._stream(channel)
        room = self.room(channel)
        if room > 0:
            self.add(channel, IDLE_APID, _IDLE_FILL * max(1, room - PACKET_HEADER.size))
        pointer = stream.starts[0] if stream.starts and stream.starts[0] < DATA_BYTES else _NO_HEADER
        data, stream.waiting = stream.waiting[:DATA_BYTES], stream.waiting[DATA_BYTES:]
        stream.starts = deque(start - DATA_BYTES for start in stream.starts if start >= DATA_BYTES)
        stream.spill = len(stream.waiting) if room > 0 else 0
        return self._wrapped(channel, pointer, bytes(data))

    def idle_frame(self) -> bytes:
        return self._wrapped(IDLE_CHANNEL, _ONLY_IDLE, _IDLE_FILL * DATA_BYTES)

    def _stream(self, channel: int) -> _Stream:
        return self._streams.setdefault(channel, _Stream())

    def _wrapped(self, channel: int, pointer: int, data: bytes) -> bytes:
        master, count = ((self._first_count + sent) % 2**32 for sent in (self._frames.total(), self._frames[channel]))
        self._frames[channel] += 1
        identity, secondary = self._spacecraft_id << 4 | channel << 1, _SECONDARY_LENGTH | count >> 8
        frame = _FRAME_HEADER.pack(
            SYNC_MARKER, identity, master % 256, count % 256, _STATUS | pointer, secondary, self._store
        )
        frame += data
        return frame + crc_hqx(frame[len(SYNC_MARKER) :], 0xFFFF).to_bytes(2)


def is_intact(frame: bytes) -> bool:
    return (
        len(frame) == FRAME_BYTES and frame.startswith(SYNC_MARKER) and not crc_hqx(frame[len(SYNC_MARKER) :], 0xFFFF)
    )


def channel_of(frame: bytes) -> int:
    return frame[len(SYNC_MARKER) + 1] >> 1 & 7


def frames_in(recording: bytes | mmap) -> Iterator[bytes]:
    """Yield what follows each sync marker, intact or not. Other bytes may lie between frames."""
    position = 0
    while (position := recording.find(SYNC_MARKER, position)) >= 0:
        frame = recording[position : position + FRAME_BYTES]
        position += FRAME_BYTES if is_intact(frame) else 1
        yield frame


class Deframer:
    """Recovers packets. One that lost any of its frames is dropped, never spliced."""

    def __init__(self) -> None:
        self.store: int | None = None
        """From the last good frame."""
        self.good_frames = 0
        self.bad_frames = 0
        self.gaps = 0
        self._next_counts: dict[int, int] = {}
        self._unfinished: dict[int, bytes] = {}

    def packets(self, frame: bytes) -> list[Packet]:
        if not is_intact(frame):
            self.bad_frames += 1
            return []
        _, identity, _, low_count, status, secondary, store = _FRAME_HEADER.unpack_from(frame)
        pointer = status & 0x7FF
        is_ours = status - pointer == _STATUS and secondary >> 24 << 24 == _SECONDARY_LENGTH
        if not is_ours or DATA_BYTES <= pointer < _ONLY_IDLE:
            self.bad_frames += 1
            return []
        self.good_frames += 1
        if store != self.store:
            self.store, self._next_counts, self._unfinished = store, {}, {}
        count = (secondary << 8 | low_count) % 2**32
        start = self._unfinished.pop(identity, b"")
        if self._next_counts.get(identity, count) != count:
            self.gaps += 1
            start = b""
        self._next_counts[identity] = (count + 1) % 2**32
        if pointer == _ONLY_IDLE:
            return []

        data = frame[_FRAME_HEADER.size : -2]
        joined = start and start + data[:pointer]
        whole = [joined] if _length(joined, 0) == len(joined) else []
        if pointer == _NO_HEADER:
            rest = joined if _length(joined, 0) > len(joined) else b""
        else:
            while (end := pointer + _length(data, pointer)) <= DATA_BYTES:
                whole.append(data[pointer:end])
                pointer = end
            rest = data[pointer:]
        self._unfinished[identity] = rest
        packets = (Packet(store, int.from_bytes(each[:2]) & 0x7FF, each[PACKET_HEADER.size :]) for each in whole)
        return [packet for packet in packets if packet.apid != IDLE_APID]


def _length(data: bytes, start: int) -> int:
    """Return the length of the packet at `start`. If its header is cut off, that is more than there is."""
    return PACKET_HEADER.size + 1 + int.from_bytes(data[start + 4 : start + 6])
