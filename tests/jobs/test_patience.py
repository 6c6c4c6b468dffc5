"""Which failures a job waits out, which it tries again a few times, and which stop it."""

from itertools import count

import pytest
from pyspark.errors import PySparkException

from twintide.core.errors import Mishap, Outage, TwintideError, UsageError
from twintide.core.protocol import patience
from twintide.core.protocol.commit import Displaced
from twintide.core.protocol.pin import PinLost
from twintide.spark.failures import explanation


class Clock:
    """Stands in for time, and for the event that stops a job."""

    def __init__(self):
        self.now, self.stopped = 0, False

    def monotonic(self):
        return self.now

    def wait(self, seconds):
        self.now += seconds

    def is_set(self):
        return self.stopped


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(patience, "time", clock := Clock())
    return clock


def tries_until_given_up(clock, error, seconds_a_try=0):
    tries = count()

    def work():
        next(tries)
        clock.now += seconds_a_try
        raise error

    with pytest.raises(type(error)):
        patience.Patience(clock).call(work)
    return next(tries)


def test_an_outage_is_waited_out_for_five_minutes(clock):
    tries_until_given_up(clock, Outage("down"))
    assert 300 <= clock.now < 310


def test_hours_of_work_between_two_outages_are_not_counted_as_waiting(clock):
    assert tries_until_given_up(clock, Outage("down"), seconds_a_try=7200) > 2


@pytest.mark.parametrize(
    ("error", "tries"),
    [(Mishap("lost"), 4), (PinLost(), 4), (Displaced(), 1), (TwintideError("denied"), 1), (UsageError("wrong"), 1)],
)
def test_other_failures_get_a_few_tries_or_one(clock, error, tries):
    assert tries_until_given_up(clock, error) == tries


def test_a_job_that_is_asked_to_stop_waits_no_more(clock):
    clock.stopped = True
    assert tries_until_given_up(clock, Outage("down")) == 1


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Job aborted\nCaused by: java.net.ConnectException: Connection refused", Outage),
        ("Job aborted\nCaused by: org.apache.kafka.common.errors.TimeoutException: Timed out", Outage),
        (
            "x.SparkException: Failed\nCaused by: x.RemoteException(x.IOException): It could only be written to 0",
            Outage,
        ),
        ("Job aborted\ntwintide.core.errors.Outage: HBase is down.", Outage),
        ("Job aborted\nCaused by: org.apache.spark.SparkException: Python worker exited unexpectedly", Mishap),
        ("Job aborted\nTimeoutError: timed out\ntwintide.core.errors.TwintideError: HBase refused.", TwintideError),
        ("Job aborted\nCaused by: org.apache.hadoop.security.AccessControlException: Permission denied", TwintideError),
        ("Job aborted\nCaused by: org.apache.kafka.common.errors.TopicAuthorizationException: No", TwintideError),
    ],
)
def test_sparks_failures_are_told_apart(text, kind):
    error = explanation(PySparkException(text), None)
    assert type(error) is kind
    assert text.rpartition(": ")[2] in str(error)
