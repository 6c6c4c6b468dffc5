"""A job as spark-submit runs it: the same command, on the project that was shipped, with a report at the end."""

import logging
import os
import sys
from collections import deque
from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper
from threading import Thread
from urllib.parse import unquote

from twintide.cli.main import app, explain, show_logs
from twintide.cli.options import chosen
from twintide.cli.output import write
from twintide.core.protocol.commit import Displaced
from twintide.infra.report import Report, write_report
from twintide.infra.shipping import PROJECT_KEY, REPORT_KEY, Shipment, is_endless
from twintide.spark.session import submitted_settings
from twintide.streaming.job import COMMITTING

log = logging.getLogger("twintide")
_MOST_MESSAGES = 200


class _Reporter(logging.Handler):
    """Keeps the job's messages, and reports as soon as they show that a stream is committing."""

    def __init__(self, shipment: Shipment, key: str | None, *, endless: bool) -> None:
        super().__init__(logging.INFO)
        self._address, self._key, self._starting = shipment.project().address, key, endless
        self._messages: deque[str] = deque(maxlen=_MOST_MESSAGES)

    def emit(self, record: logging.LogRecord) -> None:
        if self._starting and hasattr(record, COMMITTING):
            self._starting = False
            self.send(Report())
        elif message := record.getMessage():
            self._messages.append(message)

    def send(self, report: Report) -> None:
        if self._key:
            write_report(self._address, self._key, report.but(messages="\n".join(self._messages)))


def main() -> None:
    Thread(target=_end_with_spark, daemon=True).start()
    settings, arguments = submitted_settings(), [unquote(word) for word in sys.argv[1:]]
    shipment = Shipment.model_validate_json(settings[PROJECT_KEY])
    chosen.shipped = shipment.project()
    endless = is_endless(arguments)
    reporter = _Reporter(shipment, settings.get(REPORT_KEY), endless=endless)
    show_logs()
    log.addHandler(reporter)
    printed, status, message, displaced = BytesIO(), 0, "", False
    with TextIOWrapper(printed, "utf-8", write_through=True) as output:
        try:
            with redirect_stdout(output):
                status = app(arguments, standalone_mode=False) or 0
        except Exception as error:
            log.exception("")
            (status, message), displaced = explain(error), isinstance(error, Displaced)
        report = Report(status=status, output=printed.getvalue().decode(), error=message)
    write(report.output.encode())
    print(message, file=sys.stderr)
    reporter.send(report)
    if endless and settings["spark.submit.deployMode"] == "cluster":
        # YARN starts a driver again only if it failed. A stream that a node's shutdown stopped must come back,
        # and one that was displaced must not, or it would displace its successor.
        sys.exit(0 if displaced else status or 1)
    sys.exit(status)


def _end_with_spark() -> None:
    """Standard input is a pipe from the JVM. A stream that outlived it would hold the lease and commit nothing."""
    os.read(0, 1)
    os._exit(1)
