"""Does the worker's jobs. It owns the weights, and it decodes the files."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from satbrief.daemon import jobs
from satbrief.detect.bundle import Bundle
from satbrief.detect.detector import look
from satbrief.detect.golden import GoldenCopies, UnrepairableError
from satbrief.detect.model import Model
from satbrief.errors import SatbriefError
from satbrief.imagery.pictures import Picture, chips, cut_out, thumbnail
from satbrief.imagery.read import open_scene
from satbrief.proto import link_pb2 as wire


class Workbench:
    """Several threads may use it at once."""

    def __init__(self, golden: Path, timer: Callable[[], float]) -> None:
        self._golden = golden
        self._timer = timer
        self._models: dict[str, Model] = {}
        self._loading = threading.Lock()

    def do(self, job: jobs.Job[Any], starting: Callable[[int], None]) -> jobs.Done:
        """An expected failure is part of the answer. Any other is raised, and should end the worker."""
        try:
            value, error = self._do(job, starting), None
        except SatbriefError as failure:
            value, error = None, failure
        repairs = [model.weights.take_repairs() for model in list(self._models.values())]
        return jobs.Done(
            value, error, sum(bits for bits, _ in repairs), [name for _, names in repairs for name in names]
        )

    def _do(self, job: jobs.Job[Any], starting: Callable[[int], None]) -> object:
        match job:
            case jobs.LookAt():
                models = self._loaded(job.models)
                return look(job.path, models, job.threshold, job.corners, job.sensor, starting, self._timer)
            case jobs.MakePictures():
                with open_scene(job.path, job.sensor) as scene:
                    if not len(job.detections):
                        return [_encoded(job.tile, wire.Picture.THUMBNAIL, thumbnail(scene))]
                    return [_encoded(job.tile, wire.Picture.CHIP, chip) for chip in chips(scene, job.detections)]
            case jobs.CutOut():
                with open_scene(job.path, job.sensor) as scene:
                    return _encoded(job.tile, wire.Picture.REQUESTED, cut_out(scene, job.region, job.lossless))
            case jobs.LoadModels():
                self._loaded(job.models)
            case jobs.ScrubModels():
                return self._scrub(job)
            case jobs.FlipBits():
                models = list(self._models.values())
                return sum(
                    model.weights.flip(
                        len(range(job.count)[turn :: len(models)]), job.seed, job.kind, job.bit, job.tensor
                    )
                    for turn, model in enumerate(models)
                )
        return None

    def _loaded(self, digests: tuple[str, ...]) -> list[Model]:
        with self._loading:
            for digest in digests:
                if digest not in self._models:
                    copies = GoldenCopies(self._golden, digest)
                    self._models[digest] = Model(Bundle.unpack(copies.recover(), f"Model {digest}"), copies.recover)
            return [self._models[digest] for digest in digests]

    def _scrub(self, job: jobs.ScrubModels) -> jobs.ScrubReport:
        live = dict(zip(job.models, self._loaded(job.models), strict=True))
        with self._loading:
            self._models = dict(live)
        report = jobs.ScrubReport()
        for model in live.values():
            model.weights.verify()
            report.tensors += len(model.weights.tensors)
            report.known_answers += 1
            report.known_answer_right &= model.answers_rightly()
        for digest in job.stored:
            copies = GoldenCopies(self._golden, digest)
            report.stored_copies += len(copies.paths)
            damaged = copies.paths
            try:
                packed = copies.recover(live[digest].weights.snapshot() if digest in live else b"")
                if damaged := copies.damaged(packed):
                    report.mended_copies += copies.mend(packed)
            except (UnrepairableError, OSError) as error:
                report.warnings.append(f"The stored copies of model {digest} could not be mended: {error}")
            report.damaged_copies += len(damaged)
        return report


def _encoded(tile: int, purpose: wire.Picture.Purpose, picture: Picture) -> jobs.EncodedPicture:
    message = wire.Picture(tile=tile, purpose=purpose, image=picture.image, **picture.region._asdict())
    return jobs.EncodedPicture(message.SerializeToString(), picture.shows)
