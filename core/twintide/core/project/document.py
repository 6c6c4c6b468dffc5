"""Reading `twintide.yaml`, with the line and column of whatever is wrong in it."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from twintide.core.errors import UsageError, suggest
from twintide.core.model import Model
from twintide.core.project.collectors import SECRET_KEYS
from twintide.core.project.spec import Spec

_MOST_NODES = 100_000
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
Keys = tuple[str | int, ...]


def read_text(path: Path, shown: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{shown}: byte {error.start} isn't UTF-8. Save the file as UTF-8.") from None


def read_spec(path: Path) -> Spec:
    document = _Document(path.name)
    text = read_text(path, path.name)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        return Spec.model_validate(document.value(root, ()) if root else {})
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{path.name}:{mark.line + 1}:{mark.column + 1}" if mark else path.name
        raise UsageError(f"{place}: this isn't valid YAML: {error.problem}.{_hint(text, error)}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path.name}: this isn't valid YAML: {str(error).splitlines()[0]}.") from None
    except ValidationError as invalid:
        # A misspelt key also leaves a required one missing, and the misspelling is the cause.
        faults = sorted(invalid.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise document.error(*_explain(faults[0])) from None


def fill_variables(text: str) -> str:
    """Replace each `${NAME}` from the environment, or raise ValueError."""

    def value(name: str) -> str:
        if not name.isidentifier():
            raise ValueError(f"${{{name}}} can't be used. Write ${{NAME}}, and set that variable.")
        if name not in os.environ:
            raise ValueError(f"the environment variable {name} isn't set.")
        return os.environ[name]

    return _VARIABLE.sub(lambda found: value(found[1]), text)


def _hint(text: str, error: yaml.MarkedYAMLError) -> str:
    if "alias" in f"{error.context} {error.problem}":
        return " Put a value that starts with * in quotes."
    if (space := text.find("\N{NO-BREAK SPACE}")) >= 0:
        line = text.count("\n", 0, space) + 1
        return f" Line {line} has a no-break space; type a plain one."
    return ""


class _Document:
    """Scalars stay text until the spec gives them a type, so that a column named `no` or `on` keeps its name."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._marks: dict[Keys, yaml.Mark] = {}

    def value(self, node: yaml.Node, keys: Keys) -> Any:
        self._marks.setdefault(keys, node.start_mark)
        if len(self._marks) > _MOST_NODES:
            raise self.error((), f"the file has more than {_MOST_NODES:,} values.")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*keys, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys)
        if len(keys) > 2 and keys[0] == "collectors" and keys[-1] in SECRET_KEYS:
            return node.value
        try:
            return fill_variables(node.value)
        except ValueError as fault:
            raise self.error(keys, str(fault)) from None

    def _mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, item in node.value:
            name = str(key.value)
            self._marks[(*keys, name)] = key.start_mark
            if name in found:
                raise self.error((*keys, name), "this key is given twice. Remove one.")
            null = item.tag.endswith(":null")
            if null and item.value and name != "nulls":
                raise self.error((*keys, name), f"leave the key out, or quote {item.value} if it is a name.")
            found[name] = {} if null and not item.value else self.value(item, (*keys, name))
        return {**found.pop("<<"), **found} if isinstance(found.get("<<"), dict) else found

    def error(self, keys: Keys, message: str) -> UsageError:
        nearest = (self._marks.get(keys[:length]) for length in range(len(keys), -1, -1))
        mark = next(filter(None, nearest), None)
        place = f"{self._name}:{mark.line + 1}:{mark.column + 1}" if mark else self._name
        return UsageError(": ".join(filter(None, [place, ".".join(map(str, keys)), message])))


def _explain(fault: ErrorDetails) -> tuple[Keys, str]:
    keys = tuple(key for key in fault["loc"] if key != "[key]")
    context = fault.get("ctx", {})
    match fault["type"]:
        case "extra_forbidden":
            return keys, f"there is no such key. {suggest(str(keys[-1]), _keys_at(keys[:-1]))}"
        case "missing":
            return keys[:-1], f"add the key {keys[-1]}."
        case "value_error":
            return (*keys, *getattr(context["error"], "path", ())), str(context["error"])
        case "literal_error":
            return keys, f"{fault['input']!r} can't be used. Choose {context['expected']}."
        case "model_type" | "dict_type":
            return keys, "this needs keys and values, such as {key: value}."
        case "tuple_type":
            return keys, "this needs a value or a list, such as [a, b]."
        case "bool_parsing":
            return keys, f"{fault['input']!r} can't be used. Choose true or false."
        case "ip_any_network":
            return keys, f"{fault['input']!r} can't be used. Write an address or a network, such as 10.1.0.0/16."
        case "too_short":
            return keys, "this can't be empty."
        case "string_type" if keys[-2:-1] == ("columns",):
            return keys, 'give the column a type. Inside braces, a decimal needs quotes: "decimal(18,2)".'
        case "string_type":
            return keys, "this needs one value."
    return keys, f"{fault['msg'].replace('Input', 'this')}."


def _keys_at(keys: Sequence[str | int]) -> list[str]:
    model: type[Model] = Spec
    remaining = iter(keys)
    for key in remaining:
        annotation = model.model_fields[str(key)].annotation
        if getattr(annotation, "__origin__", None) is dict:
            next(remaining)
        model = next(_models(annotation))
    return list(model.model_fields)


def _models(annotation: Any) -> Iterator[type[Model]]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
