"""Prometheus metrics: requests summed over this service's workers, and policies from the store."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from statistics import fmean

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from ..serving.counters import BUCKETS, STATUSES
from ..serving.worker import Worker
from ..store import catalogue, leases
from ..store.catalogue import Record
from ..store.errors import Unavailable

_COUNTERS: dict[str, tuple[str, Callable[[Record], float]]] = {
    "transitions_stored": ("Transitions logged.", lambda one: one.stored),
    "transitions_applied": ("Transitions learned.", lambda one: one.progress.applied),
    "transitions_skipped": (
        "Transitions consumed unlearned.",
        lambda one: sum(one.progress.skipped.values()),
    ),
    "episodes": ("Episodes that ended.", lambda one: one.progress.episodes),
}
_GAUGES: dict[str, tuple[str, Callable[[Record], float | None]]] = {
    "learner_lag": ("Log entries awaiting the learner.", lambda one: one.head - one.revision),
    "td_error": ("The mean size of the latest errors.", lambda one: one.progress.td_error),
    "epsilon": ("The share of random actions on /step.", Record.epsilon),
    "version": ("The version that the served values started from.", lambda one: one.version),
    "episode_return": (
        "The mean return of the last 100 episodes.",
        lambda one: fmean(one.progress.recent_returns) if one.progress.recent_returns else None,
    ),
}


def exposition(worker: Worker) -> bytes:
    return generate_latest(_Metrics(worker))


class _Metrics(Collector):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def collect(self) -> Iterable[Metric]:
        yield from self._requests()
        records, store = None, self._worker.store
        with suppress(Unavailable), store.reading() as connection:
            learners = len(leases.living(connection, store.now(connection)))
            records = catalogue.records(connection)
        up = records is not None
        yield GaugeMetricFamily("qloop_store_up", "Whether the store can be read.", up)
        if records is not None:
            yield GaugeMetricFamily("qloop_learners", "Learners with a current lease.", learners)
            yield from _policies(records)

    def _requests(self) -> Iterator[Metric]:
        requests = CounterMetricFamily(
            "qloop_requests", "Requests and WebSocket messages.", labels=["route", "status"]
        )
        latency = HistogramMetricFamily(
            "qloop_request_seconds", "From body read to reply.", labels=["route"]
        )
        for route, (statuses, buckets, seconds) in self._worker.counters.totals().items():
            for status, count in zip(STATUSES, statuses, strict=True):
                requests.add_metric([route, str(status)], count)
            bounds = [*map(str, BUCKETS), "+Inf"]
            latency.add_metric([route], list(zip(bounds, buckets.cumsum(), strict=True)), seconds)
        yield from (requests, latency)


def _policies(records: list[Record]) -> Iterator[Metric]:
    for family, figures in ((CounterMetricFamily, _COUNTERS), (GaugeMetricFamily, _GAUGES)):
        for name, (meaning, figure) in figures.items():
            metric = family(f"qloop_{name}", meaning, labels=["policy"])
            for record in records:
                if (value := figure(record)) is not None:
                    metric.add_metric([record.name], value)
            yield metric
    events = CounterMetricFamily(
        "qloop_events", "The learner's decisions.", labels=["policy", "kind"]
    )
    for record in records:
        for kind, count in ({"fallen": 0, "diverged": 0} | record.progress.event_counts).items():
            events.add_metric([record.name, kind], count)
    yield events
