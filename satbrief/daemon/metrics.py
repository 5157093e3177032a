"""The telemetry table and the timings, as Prometheus metrics."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from socketserver import ThreadingTCPServer
from typing import Any, cast

import anyio
import prometheus_client
from prometheus_client import CollectorRegistry, Histogram, MetricsHandler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from satbrief.downlink.telemetry import TELEMETRY
from satbrief.errors import SatbriefError
from satbrief.settings import Address

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

_BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 2, 10, 60)
_MAX_CLIENTS = 16
_CLIENT_S = 5


class Timings:
    def __init__(self) -> None:
        def histogram(name: str, text: str, *labels: str) -> Histogram:
            return Histogram(f"satbrief_{name}_duration_seconds", text, labels, registry=None, buckets=_BUCKETS_S)

        self.tile = histogram("tile", "From handing a tile to the worker to its verified result.")
        self.stage = histogram("stage", "A tile's time in each stage. Detect includes the CRC check.", "stage")
        self.scrub = histogram("scrub", "A whole scrub.")
        self._stages = {stage: self.stage.labels(stage) for stage in ("read", "screen", "detect")}

    def observe_tile(self, took_s: float, stage_s: Mapping[str, float]) -> None:
        self.tile.observe(took_s)
        for stage, seconds in stage_s.items():
            self._stages[stage].observe(seconds)


def families(readings: Mapping[str, float], timings: Timings) -> list[Metric]:
    """A reading that is unknown has no sample."""
    metrics: list[Metric] = []
    for series in TELEMETRY:
        kind = CounterMetricFamily if series.name.endswith("_total") else GaugeMetricFamily
        family = kind(f"satbrief_{series.name}", series.help, labels=[series.label] if series.label else [])
        for key, value in zip(series.keys, series.values or [""], strict=True):
            if key in readings:
                family.add_metric([value] if series.label else [], readings[key])
        metrics.append(family)
    return [*metrics, *timings.tile.collect(), *timings.stage.collect(), *timings.scrub.collect()]


class _Server(ThreadingTCPServer):
    """prometheus_client's own server asks DNS for the host's name, and gives every client a thread for ever."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = _MAX_CLIENTS

    def __init__(self, address: Address, registry: CollectorRegistry) -> None:
        self.address_family, *_, place = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
        self._places = threading.Semaphore(_MAX_CLIENTS)
        super().__init__(cast(tuple[str, int], place), MetricsHandler.factory(registry))

    def verify_request(self, request: Any, client_address: Any) -> bool:
        request.settimeout(_CLIENT_S)
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError, anyio.RunFinishedError):
                super().finish_request(request, client_address)
        finally:
            self._places.release()


@contextmanager
def serving_metrics(address: Address, collect: Callable[[], list[Metric]]) -> Iterator[Address]:
    """Serve on other threads, which call `collect`. Gives the address, whose port is known even if 0 was asked for."""

    class Snapshot(Collector):
        def collect(self) -> list[Metric]:
            return collect()

    registry = CollectorRegistry()
    registry.register(Snapshot())
    try:
        server = _Server(address, registry)
    except OSError as error:
        raise SatbriefError(
            f"Metrics cannot be served on {address}: {error.strerror}. Choose another with --metrics or metrics.listen."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield Address(address.host, server.server_address[1])
        finally:
            server.shutdown()
