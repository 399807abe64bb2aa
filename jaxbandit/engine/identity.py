"""What a checkpoint or another process must know of a study, to tell whether it can share in it."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Code:
    """The code of some pairs that share a kernel, and where it runs."""

    name: str
    engine: str
    device: str
    source: str
    behaviour: str
    pairs: list[str]  # each is an environment's key and a policy's, joined by a full stop


@dataclass(frozen=True)
class Identity:
    fixed: dict[str, Any]
    runs: int
    libraries: str
    labels: dict[str, str]  # by key
    codes: list[Code]

    def text(self) -> bytes:
        return json.dumps(vars(self), default=vars).encode()

    @classmethod
    def of(cls, text: bytes) -> "Identity":
        fields = json.loads(text)
        return cls(**fields | {"codes": [Code(**code) for code in fields["codes"]]})

    def digest(self) -> str:
        return hashlib.sha256(self.text()).hexdigest()

    def conflicts(self, earlier: "Identity") -> dict[str, str]:
        """Return why this study cannot take over each pair of `earlier` that it cannot."""
        causes = (
            "it records other steps" if name == "record" else f"it has {name} = {earlier.fixed[name]}, not {value}"
            for name, value in self.fixed.items()
            if earlier.fixed[name] != value
        )
        common, found = next(causes, None), {}
        for old, pair, new in self._counterparts(earlier):
            if common:
                found[pair] = common
            elif new is None:
                found[pair] = f"it has {earlier.name_of(pair)}, which this study lacks"
            elif old.engine != new.engine and self.release == earlier.release:  # a later `auto` may choose otherwise
                found[pair] = f"it ran {old.name} on the {old.engine} engine, not {new.engine}"
            elif old.behaviour != new.behaviour if self.libraries == earlier.libraries else old.source != new.source:
                found[pair] = f"the code of {old.name} has changed"
        return found

    def _counterparts(self, earlier: "Identity") -> Iterator[tuple[Code, str, Code | None]]:
        codes = {pair: code for code in self.codes for pair in code.pairs}
        return ((old, pair, codes.get(pair)) for old in earlier.codes for pair in old.pairs)

    @property
    def release(self) -> str:
        return self.libraries.rpartition(" ")[0] or "0.2.0"  # which stored only the hash

    @property
    def pairs(self) -> set[str]:
        return {pair for code in self.codes for pair in code.pairs}

    def name_of(self, pair: str) -> str:
        env, policy = (self.labels[key] for key in pair.split("."))
        return f"{policy} on {env}"

    def runs_elsewhere(self, earlier: "Identity") -> set[str]:
        """Return the pairs that were played with other libraries or on other hardware."""
        is_same = self.libraries == earlier.libraries
        return {
            pair for old, pair, new in self._counterparts(earlier) if new and not (is_same and old.device == new.device)
        }

    def renaming(self, earlier: "Identity", unsteady: Collection[str]) -> dict[str, str]:
        """Match by label the `unsteady` keys, which other libraries may work out otherwise. A replay must agree."""
        spare = [key for key in unsteady if key not in earlier.labels and self.libraries != earlier.libraries]
        found = {}
        for key in (key for key in earlier.labels if key not in self.labels):
            if match := next((new for new in spare if self.labels[new] == earlier.labels[key]), None):
                found[key] = spare.pop(spare.index(match))
        return found

    def renamed(self, keys: Mapping[str, str]) -> "Identity":
        codes = [replace(code, pairs=[renamed_pair(pair, keys) for pair in code.pairs]) for code in self.codes]
        return replace(self, labels={keys.get(key, key): label for key, label in self.labels.items()}, codes=codes)


def renamed_pair(pair: str, keys: Mapping[str, str]) -> str:
    return ".".join(keys.get(key, key) for key in pair.split("."))
