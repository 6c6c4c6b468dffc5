"""Reading merged views, without a JVM."""

from twintide.serving.answer import Answer, Gap, Position
from twintide.serving.reader import Reader, connect

__all__ = ["Answer", "Gap", "Position", "Reader", "connect"]
