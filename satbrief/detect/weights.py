"""The bytes that inference really reads, and their guard."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from satbrief.detect.bundle import Bundle, TensorKind
from satbrief.detect.golden import UnrepairableError

T = TypeVar("T")

_MAX_RUNS = 20


class LiveWeights:
    """Holds the packed bundle in one buffer. Each tensor is a view of it, so one CRC covers them all.

    `recover` takes the damaged buffer and returns the whole one.
    """

    def __init__(self, bundle: Bundle, recover: Callable[[bytes], bytes]) -> None:
        self._layout = bundle.manifest.tensors
        self._spans = np.array([[each.offset for each in self._layout], [each.span.stop for each in self._layout]])
        self._buffer = np.frombuffer(bundle.packed, np.uint8).copy()
        self._crc = crc32(bundle.packed)
        self._recover = recover
        self._lock = threading.Lock()
        self._repairs = 0
        self._untold: dict[int, tuple[int, list[str]]] = {}
        """By thread, so that a scrub's repair is not reported by a job that happens to end beside it."""
        self.tensors: dict[str, NDArray[Any]] = {
            tensor.name: self._buffer[tensor.span].view(tensor.dtype).reshape(tensor.shape) for tensor in self._layout
        }

    def verify(self) -> int:
        """Check, and repair if need be. Return a mark that changes with every repair."""
        with self._lock:
            if crc32(self._buffer.data) != self._crc:
                self._repair()
            return self._repairs

    def guarded(self, compute: Callable[[], T]) -> T:
        """Return what `compute` gives on weights that were whole from its start to its end.

        A clean CRC afterwards is not enough: another thread may have repaired damage that this run had already read.
        """
        for _ in range(_MAX_RUNS):
            with self._lock:
                mark = self._repairs
            try:
                result = compute()
            except Exception:  # onnxruntime refuses some damaged zero points outright.
                if self.verify() == mark:
                    raise
            else:
                if self.verify() == mark:
                    return result
        raise UnrepairableError(f"The weights were damaged again during each of {_MAX_RUNS} runs in a row.")

    def take_repairs(self) -> tuple[int, list[str]]:
        """Return the bits that this thread has put right since its last call, and the tensors that they were in."""
        return self._untold.pop(threading.get_ident(), (0, []))

    def snapshot(self) -> bytes:
        return self._buffer.tobytes()

    def flip(self, count: int, seed: int, kind: TensorKind | None, bit: int | None, name: str | None = None) -> int:
        """Flip up to `count` different bits, as radiation would, and return how many. `bit` is within an element."""
        chosen = [
            tensor
            for tensor in self._layout
            if kind in (None, tensor.kind) and name in (None, tensor.name) and (bit or 0) < 8 * tensor.item_bytes
        ]
        if not chosen:
            return 0
        firsts = np.array([8 * tensor.offset + (bit or 0) for tensor in chosen])
        steps = np.array([1 if bit is None else 8 * tensor.item_bytes for tensor in chosen])
        counts = np.array([8 * (tensor.span.stop - tensor.offset) for tensor in chosen]) // steps
        ends = counts.cumsum()
        picks = np.random.default_rng(seed).choice(ends[-1], min(count, ends[-1]), replace=False)
        owners = np.searchsorted(ends, picks, side="right")
        places = firsts[owners] + (picks - (ends - counts)[owners]) * steps[owners]
        with self._lock:  # Only so that a flip is not half of a repair's read and write.
            np.bitwise_xor.at(self._buffer, places // 8, (1 << places % 8).astype(np.uint8))
        return len(places)

    def _repair(self) -> None:
        packed = self._recover(self.snapshot())
        whole = np.frombuffer(packed, np.uint8)
        wrong = np.flatnonzero(self._buffer != whole)
        starts, stops = np.searchsorted(wrong, self._spans)
        self._repairs += 1
        bits, names = self.take_repairs()
        bits += int(np.bitwise_count(self._buffer[wrong] ^ whole[wrong]).sum())
        names += [self._layout[index].name for index in np.flatnonzero(stops > starts)]
        self._untold[threading.get_ident()] = bits, names
        self._buffer[wrong] = whole[wrong]
        self._crc = crc32(packed)  # The flip may have been in the expected value itself.
