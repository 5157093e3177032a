"""Protobuf's variable-length integers, for the few places outside a message. The library keeps its own private."""

from collections.abc import Iterable


def encode(numbers: Iterable[int]) -> bytes:
    out = bytearray()
    for number in numbers:
        while number > 0x7F:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)
    return bytes(out)


def decode(data: bytes, position: int) -> tuple[int, int]:
    """Return the number at `position`, and where it ends. Raises ValueError if it is cut short or over 49 bits."""
    number = 0
    for index, byte in enumerate(data[position : position + 7]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, position + index + 1
    raise ValueError("a number is cut short or too long")
