"""The base of everything that is defined once and then stored or shipped."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def fingerprint(*values: object) -> str:
    """A short digest that is the same in every process, and when a release adds a setting with a default."""
    text = json.dumps(values, default=lambda model: model.model_dump(mode="json", exclude_defaults=True))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
