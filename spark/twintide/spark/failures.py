"""Spark's pages of traceback as one line, and whether waiting can cure what they report."""

import re
from pathlib import Path

from py4j.protocol import Py4JError, Py4JJavaError

from twintide.core.errors import Mishap, Outage, TwintideError

_OWN = re.compile(r"^twintide\.[\w.]+\.(\w+): (.*)", re.M)
_CAUSES = re.compile(r"^(?:Caused by: |: )?((?:\w+\.)*\w+(?:Error|Exception)(?:\([\w.]+\))?: .*)", re.M)
_LASTING = re.compile(
    r"(?:AccessControl|AccessDenied|Authorization|Authentication|UnsupportedFileSystem)Exception|Permission denied"
    r"|PATH_NOT_FOUND|(?:stopped SparkContext|SparkContext (?:was|has been) shut ?down)"
)
_PASSING = re.compile(
    r"(?:Connect|Disconnect|NoRouteToHost|Timeout|NotLeaderOrFollower|SafeMode|Standby|Retriable|BlockMissing"
    r"|QuotaExceeded)Exception|in safe mode|could only be written to|datanodes .* are bad|Could not get block locations"
    r"|End of File Exception between"
)


def explanation(error: Exception, file: Path | None) -> TwintideError:
    """The innermost cause. `file` has Spark's log."""
    text = str(error)
    if own := _OWN.findall(text):
        name, message = own[-1]
        return {"Outage": Outage, "Mishap": Mishap, "Missing": Mishap}.get(name, TwintideError)(message)
    causes = _CAUSES.findall(text)
    reason = (causes[-1] if causes else text.strip().split("\n")[0])[:400].rstrip(".")
    without_jvm = isinstance(error, Py4JError) and not isinstance(error, Py4JJavaError)
    # Anything else, such as a lost worker or executor, may or may not happen again.
    kind = TwintideError if without_jvm or _LASTING.search(text) else Outage if _PASSING.search(text) else Mishap
    return kind(f"Spark failed: {reason}.{f' See {file}' if file else ''}")
