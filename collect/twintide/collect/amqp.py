"""A queue's messages, each of which is one record."""

import time
from contextlib import suppress
from queue import Empty, SimpleQueue

import pika
from pika.adapters.utils.connection_workflow import AMQPConnectorException
from pika.exceptions import AMQPError, ChannelClosedByBroker, ConsumerCancelled

from twintide.collect.groups import MOST_RECORD_BYTES, Group
from twintide.collect.job import Job
from twintide.collect.login import Login
from twintide.core.project.collectors import Amqp

_UNCONFIRMED = 2000
_GROUP_BYTES = 8 << 20
Inbox = SimpleQueue[tuple[int, bytes]]


def follow(job: Job, settings: Amqp) -> None:
    login = Login(job, "amqp", settings, ("amqp", "amqps"))
    try:
        parameters = pika.URLParameters(login.anonymous_url)
    except ValueError, SyntaxError, TypeError:
        raise job.fault("amqp.url", "an option after its ? can't be used. See pika's URLParameters.") from None
    if login.user:
        parameters.credentials = pika.PlainCredentials(login.user, login.password)

    def work() -> None:
        try:
            # The broker bounds what is on its way here, so the connection's own thread never has to wait.
            with pika.Connection(parameters, work_queue_maxsize=0) as connection:
                _consume(job, settings.queue, connection)
        except ChannelClosedByBroker as error:
            raise login.outage(error, "Declare the queue, and let this user read it.") from None
        except (AMQPError, AMQPConnectorException, OSError) as error:
            raise login.outage(error) from None

    job.persist(work)


def _consume(job: Job, queue: str, connection: pika.Connection) -> None:
    channel, inbox = connection.channel(), Inbox()
    cancellations: list[object] = []
    channel.add_on_cancel_callback(cancellations.append)
    channel.basic_qos(prefetch_count=_UNCONFIRMED)
    channel.basic_consume(queue, lambda _, delivery, __, body: inbox.put((delivery.delivery_tag, body)))
    while not job.stop.is_set():
        messages = _gather(inbox, max(job.sink.interval, 1 if job.once else 0))
        if cancellations or not (channel.is_open and connection.is_open):
            raise ConsumerCancelled(f"the broker has ended the subscription to {queue}")
        if job.once and not messages:
            if not channel.queue_declare(queue, passive=True).method.message_count and inbox.empty():
                return
            continue
        for tag in [tag for tag, body in messages.items() if len(body) > MOST_RECORD_BYTES]:
            del messages[tag]
            channel.basic_reject(tag, requeue=False)
            job.meter.drop("too_large", 1, queue)
        if messages:
            job.deliver(Group.of(list(messages.values())), queue)
            channel.basic_ack(max(messages), multiple=True)


def _gather(inbox: Inbox, seconds: float) -> dict[int, bytes]:
    """Bodies by their tags. A group is half of what may be unconfirmed, so that the next arrives meanwhile."""
    messages: dict[int, bytes] = {}
    size, due = 0, time.monotonic() + seconds
    with suppress(Empty):
        while len(messages) < _UNCONFIRMED // 2 and size < _GROUP_BYTES:
            tag, body = inbox.get(timeout=max(0, due - time.monotonic()))
            messages[tag], size = body, size + len(body)
    return messages
