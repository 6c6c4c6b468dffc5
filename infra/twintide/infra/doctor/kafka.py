"""Checking Kafka: its brokers, and each source's topic."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from twintide.core.errors import TwintideError, counted
from twintide.core.inputs.topics import Topics, listens
from twintide.core.project.folder import Project
from twintide.core.project.profile import Kafka
from twintide.infra.doctor.finding import REQUEST_SECONDS, Checks, Finding, Findings, failed, ok, unused, warning

_HOUR_MS = 3_600_000
_TO_SEAL_MS = 10 * 60_000
"""A stream seals every minute, and a seal that fails or has a backlog to copy takes several turns."""
_TO_REPAIR_MS = 24 * _HOUR_MS


def checks(project: Project) -> Checks:
    if kafka := project.profile.kafka:
        return {"kafka": partial(_cluster, project, kafka)}
    return unused("kafka", "The profile has no Kafka.")


def _cluster(project: Project, kafka: Kafka) -> Findings:
    with closing(Topics(kafka.bootstrap, timeout=REQUEST_SECONDS)) as topics, ThreadPoolExecutor(32) as pool:
        try:
            brokers = topics.brokers()
        except TwintideError as error:
            if error.__cause__ is None:
                raise
            raise TwintideError(
                f"Something listens at {topics.bootstrap}, but doesn't answer as Kafka does. "
                "Give a PLAINTEXT listener, without TLS or SASL, as kafka.bootstrap in the profile."
            ) from error
        silent = [broker for broker, heard in zip(brokers, pool.map(listens, brokers), strict=True) if not heard]
        yield ok("kafka", f"Answers at {topics.bootstrap}.", "" if silent else f"{topics.release()}+")
        if silent:
            yield failed(
                "kafka brokers",
                f"Kafka sends its clients to {', '.join(silent)}, where nothing answers. "
                "Set the brokers' advertised.listeners to addresses that this machine and Spark's nodes can reach.",
            )
            return
        yield ok("kafka brokers", f"Every advertised address answers: {', '.join(brokers)}.")
        for topic in dict.fromkeys(source.kafka.topic for source in project.spec.sources.values() if source.kafka):
            try:
                yield from _topic(topics, topic, made_by_jobs=project.built_in)
            except TwintideError as error:
                way_out = "Give each of its partitions a leader, and let this client describe and read it."
                yield failed(f"topic {topic}", f"{error} {way_out}")


def _topic(topics: Topics, topic: str, *, made_by_jobs: bool) -> Findings:
    check = f"topic {topic}"
    if extent := topics.extent(topic):
        yield ok(check, f"Has {counted(len(extent.latest), 'partition')}.")
        yield _retention(f"{check} retention", topics.settings(topic))
    elif made_by_jobs:
        yield ok(check, "Doesn't exist yet. On this profile, the first job makes it.")
    else:
        yield failed(check, "There is no such topic. Create it, or correct the source's topic.")


def _retention(check: str, settings: Mapping[str, str]) -> Finding:
    if not settings:
        return warning(check, "Kafka doesn't show this client the settings. Make sure that records stay for a day.")
    policy, life, size = settings["cleanup.policy"], int(settings["retention.ms"]), int(settings["retention.bytes"])
    kept = "Records stay " + ("for ever" if life < 0 else f"for {_span(life)}")
    lengthen = f"Raise retention.ms to {_TO_REPAIR_MS} (a day) or more."
    if "delete" in policy and 0 <= life < _TO_SEAL_MS:
        return failed(check, f"{kept}, so they can go before they are sealed. {lengthen}")
    if "compact" in policy and int(settings["min.compaction.lag.ms"]) < _TO_REPAIR_MS:
        return warning(
            check,
            "Compaction can drop records before they are sealed. "
            f"Set cleanup.policy to delete, or min.compaction.lag.ms to {_TO_REPAIR_MS} (a day) or more.",
        )
    if "delete" not in policy:
        return ok(check, f"Records stay for {_span(int(settings['min.compaction.lag.ms']))} before compaction.")
    if 0 <= life < _TO_REPAIR_MS:
        return warning(check, f"{kept}, so a stream that is down for longer loses some. {lengthen}")
    if size >= 0:
        way_out = "Unless that holds a day of them, raise retention.bytes."
        return warning(check, f"{kept}, but only up to {size:,} bytes in a partition. {way_out}")
    return ok(check, f"{kept}.")


def _span(ms: int) -> str:
    units = {"day": 24 * _HOUR_MS, "hour": _HOUR_MS, "minute": 60_000}
    unit, length = next(((unit, length) for unit, length in units.items() if ms >= 2 * length), ("second", 1000))
    return counted(ms // length, unit)
