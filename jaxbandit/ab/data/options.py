"""What a user can say about a file of results."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from jaxbandit.core.checks import one_of
from jaxbandit.core.errors import InputError, unknown_name
from jaxbandit.reading.filters import Filter

_CHOICES = {
    "rows": ("visitors", "daily", "running"),
    "blanks": ("zero", "drop"),
    "repeats": ("merge", "keep"),
    "decimal": (".", ","),
}


@dataclass(frozen=True)
class Reading:
    """docs/experiment-data.md explains each."""

    variant_column: str | None = None
    visitors_column: str | None = None
    conversions_column: str | None = None
    value_column: str | None = None
    rate_column: str | None = None
    mean_column: str | None = None
    std_column: str | None = None
    variance_column: str | None = None
    day_column: str | None = None
    user_column: str | None = None
    share_column: str | None = None
    control: Any = None
    where: Filter | None = None
    add_over: str | list[str] | None = None
    rows: Literal["visitors", "daily", "running"] | None = None
    blanks: Literal["zero", "drop"] | None = None
    repeats: Literal["merge", "keep"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Reading":
        known = [field.name for field in dataclasses.fields(cls)]
        for name, value in options.items():
            if name not in known:
                raise InputError(unknown_name("option", name, known))
            if name in _CHOICES and value is not None:
                one_of(f"choice of {name}", value, _CHOICES[name])
        return cls(**options)

    @property
    def named_columns(self) -> dict[str, str]:
        """By role."""
        given = {name: value for name, value in vars(self).items() if name.endswith("_column") and value is not None}
        return {name.removesuffix("_column"): str(heading) for name, heading in given.items()}

    @property
    def added_over(self) -> list[str]:
        return [self.add_over] if isinstance(self.add_over, str) else [*(self.add_over or ())]
