"""The worker port, in line: the real jobs on the real weights, taking a modelled time.

A thread or a process would time out falsely on the virtual clock.
"""

import os
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio

from satbrief.daemon import jobs
from satbrief.daemon.health import Bell
from satbrief.daemon.ports import WorkerLostError
from satbrief.daemon.workbench import Workbench
from satbrief.proto import link_pb2 as wire

_PICTURES_SHARE = 0.5
"""Of a tile's time."""
_OTHER_JOB_S = 0.02


class InlineWorker:
    """`memory` holds answers, so that an identical tile on whole weights is not looked at twice."""

    def __init__(self, golden: Path, tile_s: float, memory: dict[Hashable, Any]) -> None:
        self.alive = True
        self._bench = Workbench(golden, timer=lambda: 0)
        self._tile_s = tile_s
        self._memory = memory
        self._jobs: dict[int, jobs.Job[Any]] = {}
        self._hung = False
        self._damaged = False
        self._death = Bell()

    def upset(self, count: int, seed: int) -> int:
        """Flip real bits in the real weights, and return how many."""
        return int(self._do(jobs.FlipBits(count, seed, None, None, None)).value)

    def hang(self) -> None:
        self._hung = True

    async def send(self, lane: int, job: jobs.Job[Any]) -> None:
        self._jobs[lane] = job

    async def receive(self, lane: int) -> jobs.Step | jobs.Done:
        job = self._jobs.pop(lane)
        durations_s = {jobs.LookAt: self._tile_s, jobs.MakePictures: self._tile_s * _PICTURES_SHARE}
        await anyio.sleep(durations_s.get(type(job), _OTHER_JOB_S))
        if isinstance(job, jobs.Crash):
            await self.kill()
        while self._hung and self.alive:
            await self._death.wait()
        if not self.alive:
            raise WorkerLostError("it crashed")
        self._hung = isinstance(job, jobs.Hang)
        match job:
            case jobs.LookAt() if not self._damaged:
                done = self._remembered((os.path.realpath(job.path), job.models, job.threshold), job)
                if done.value and job.corners:
                    finding = done.value.finding
                    placed = replace(finding, georeference=job.corners.georeference(finding.width, finding.height))
                    return replace(done, value=replace(done.value, finding=placed))
                return done
            case jobs.MakePictures():
                done = self._remembered(
                    (os.path.realpath(job.path), job.detections.boxes.tobytes()), replace(job, tile=0)
                )
                # Protobuf messages merge when they are joined, and the remembered ones leave the tile out.
                tile = wire.Picture(tile=job.tile).SerializeToString()
                return replace(done, value=[replace(each, payload=tile + each.payload) for each in done.value or ()])
        return self._do(job)

    async def kill(self) -> None:
        self.alive = False
        self._death.ring()

    def _remembered(self, key: Hashable, job: jobs.Job[Any]) -> jobs.Done:
        done: jobs.Done = self._memory.get(key) or self._do(job)
        if not done.error and not done.repaired_bits:
            self._memory[key] = done
        return done

    def _do(self, job: jobs.Job[Any]) -> jobs.Done:
        done = self._bench.do(job, lambda pixels: None)
        if isinstance(job, jobs.FlipBits) or (isinstance(job, jobs.ScrubModels) and not done.error):
            self._damaged = isinstance(job, jobs.FlipBits) or (self._damaged and not done.repaired_bits)
        return done
