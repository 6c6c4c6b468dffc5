"""The two formats in which Java servers read their settings."""

from collections.abc import Mapping
from xml.etree import ElementTree


def properties(settings: Mapping[str, object]) -> str:
    return "".join(f"{key}={_escaped(str(value))}\n" for key, value in settings.items())


def site_xml(settings: Mapping[str, object]) -> str:
    root = ElementTree.Element("configuration")
    for key, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = key
        ElementTree.SubElement(entry, "value").text = str(value)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


def _escaped(value: str) -> str:
    """Java reads properties as Latin-1, so a path in another script has to be spelled in UTF-16 escapes."""
    return "".join(
        letter if letter.isascii() else "\\u" + letter.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
        for letter in value.replace("\\", "\\\\")
    )


LOG4J = properties(
    {
        "log4j.rootLogger": "WARN,console",
        "log4j.appender.console": "org.apache.log4j.ConsoleAppender",
        "log4j.appender.console.layout": "org.apache.log4j.PatternLayout",
        "log4j.appender.console.layout.ConversionPattern": "%d %p [%t] %c{2}: %m%n",
    }
)
"""Warnings and errors, on standard output."""
