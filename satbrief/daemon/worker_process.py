"""The worker port, as a child process. A thread could not be killed, and its segfault would take the daemon too."""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import Process, UNIXSocketStream
from anyio.streams.buffered import BufferedByteStream

from satbrief.daemon.jobs import Done, Job, Step
from satbrief.daemon.ports import WorkerLostError

# Without these, glibc hands each tile's large buffers back to the kernel and faults them in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(4 << 20), "MALLOC_TRIM_THRESHOLD_": str(16 << 20)}
# numpy's own pool of threads would only spin beside the lanes.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


class WorkerProcess:
    """Messages are pickles with a 4-byte length, as `multiprocessing.connection` has them on the other side."""

    def __init__(self, process: Process, lanes: list[BufferedByteStream]) -> None:
        self._process = process
        self._lanes = lanes
        self.pid = process.pid

    @classmethod
    async def start(cls, golden: Path, memory_mb: int, lanes: int) -> "WorkerProcess":
        pairs = [socket.socketpair() for _ in range(lanes)]
        theirs = [far.fileno() for _, far in pairs]
        # -P keeps the working folder off the import path.
        command = [sys.executable, "-P", "-m", "satbrief.daemon.worker_main", *map(str, [golden, memory_mb, *theirs])]
        try:
            process = await anyio.open_process(
                command,
                stdin=subprocess.DEVNULL,
                stdout=None,
                stderr=None,
                pass_fds=theirs,
                env=_ALLOCATOR | _ONE_THREAD | os.environ,
            )
        except OSError as error:
            for near, _ in pairs:
                near.close()
            raise WorkerLostError(f"it could not be started: {error}") from None
        finally:
            for _, far in pairs:
                far.close()
        return cls(process, [BufferedByteStream(await UNIXSocketStream.from_socket(near)) for near, _ in pairs])

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def send(self, lane: int, job: Job[Any]) -> None:
        message = pickle.dumps(job)
        with _talking():
            await self._lanes[lane].send(len(message).to_bytes(4) + message)

    async def receive(self, lane: int) -> Step | Done:
        with _talking():
            length = int.from_bytes(await self._lanes[lane].receive_exactly(4))
            message: Step | Done = pickle.loads(await self._lanes[lane].receive_exactly(length))
        return message

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        # A process that is stuck on a failing disk may never be reaped.
        with anyio.move_on_after(5, shield=True):
            await self._process.wait()
        for lane in self._lanes:
            await anyio.aclose_forcefully(lane)


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, anyio.EndOfStream):
        raise WorkerLostError("it crashed") from None
