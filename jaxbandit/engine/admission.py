"""Decides how much of what a checkpoint holds belongs to a study, and refuses one that is another study's."""

import warnings
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from jaxbandit.core.errors import CheckpointError
from jaxbandit.engine.identity import Identity, renamed_pair
from jaxbandit.engine.store import Arrays, Store

_REPLAYED_RUNS = 128


class Applicant(NamedTuple):
    """A study that asks to carry on from a checkpoint."""

    identity: Identity
    has_users_code: bool
    #: The keys of those whose settings hold functions or objects.
    unsteady_keys: Collection[str]
    #: Plays that many of the first runs of some pairs, and returns each one's totals, as a checkpoint keeps them.
    replay: Callable[[Collection[str], int], Mapping[str, np.ndarray]]


def as_arrays(identity: Identity) -> Arrays:
    return {"json": np.frombuffer(identity.text(), np.uint8)}


def admit(store: Store, applicant: Applicant) -> bool:
    """Leave in `store` only what the study can use, or else refuse it. Return whether it may add to that.

    What a finished study holds must all be carried on. An extension that never finished may be given up.
    """
    study, changes = applicant.identity, dict[str, Arrays | None]()
    if names := [name for name in store.names() if "/" in name]:
        earlier = {name: Identity.of(arrays["json"].tobytes()) for name, arrays in store.read("study").items()}
        if _only_reads(applicant, earlier):
            return False
        keys = study.renaming(earlier[""], applicant.unsteady_keys)
        latest, binding = (identity.renamed(keys) for identity in (earlier[""], earlier.get(" finished", earlier[""])))
        stored = {renamed_pair(pair, keys): pair for pair in (name.partition("/")[0] for name in names)}
        unusable, moved = study.conflicts(binding) | study.conflicts(latest), study.runs_elsewhere(latest)
        bound = binding.pairs.intersection(stored)
        if binding.runs > study.runs and bound.isdisjoint(unusable):
            raise _foreign(store, f"it has {binding.runs:,} runs, which is more than {study.runs:,}")
        doubtful = set[str]()
        if bound.isdisjoint(unusable):
            replayed = {pair: stored[pair] for pair in moved if pair in stored and pair not in unusable}
            changed, tipped = _changed_runs(store, applicant, latest, replayed)
            # Rounding cannot be told from an edit that reaches few runs, so where there may be one, they start again.
            unusable |= changed
            doubtful = {pair for pair in tipped if applicant.has_users_code or stored[pair] != pair}
        for pair in (pair for pair in unusable if pair in bound):
            raise _foreign(store, unusable[pair])
        if study.libraries != latest.libraries:
            again = "".join(f". {latest.name_of(pair)} did not, and starts again" for pair in sorted(doubtful))
            warnings.warn(
                f"the checkpoint in {store.path.parent} is from other library versions. Its finished runs are kept "
                f"where the first were played again and agreed, though others may differ by rounding{again}",
                stacklevel=6,
            )
        for name in names:
            old, _, rest = name.partition("/")
            pair = renamed_pair(old, keys)
            is_laid_out_otherwise = pair in moved and rest.startswith("flight/")
            if pair in unusable or pair in doubtful or is_laid_out_otherwise:
                changes[name] = None
            elif pair != old:
                changes |= {name: None, f"{pair}/{rest}": store.read(name)[""]}
        changes |= {"study finished": as_arrays(binding)} if " finished" in earlier else {}
    store.write(changes | {"study": as_arrays(study)})
    return True


def _foreign(store: Store, cause: str) -> CheckpointError:
    advice = "Use another folder, or delete that one to start again"
    return CheckpointError(f"the checkpoint in {store.path.parent} is of another study: {cause}. {advice}", "foreign")


def _only_reads(applicant: Applicant, earlier: Mapping[str, Identity]) -> bool:
    """Whether this is just the study that an earlier release finished. Its results then open as they were stored."""
    study, finished = applicant.identity, earlier.get(" finished")
    if finished is None or finished != earlier[""] or finished.release == study.release or applicant.has_users_code:
        return False
    return (study.runs, study.pairs) == (finished.runs, finished.pairs) and not study.conflicts(finished)


def _changed_runs(
    store: Store, applicant: Applicant, earlier: Identity, stored: Mapping[str, str]
) -> tuple[dict[str, str], set[str]]:
    """Play the first runs again, and return why some pairs cannot be carried on, and which differ in a few."""
    kept = {pair: store.read(f"{name}/runs/0").get("") for pair, name in stored.items()}
    totals = {pair: arrays["totals"][:, :_REPLAYED_RUNS] for pair, arrays in kept.items() if arrays}
    replayed = applicant.replay(totals, max(values.shape[1] for values in totals.values())) if totals else {}
    # Rounding tips a near tie in a few runs, where it is XLA's, or that of the release that left it to LLVM.
    exact = {x for code in earlier.codes if code.engine == "fused" and earlier.release != "0.2.0" for x in code.pairs}
    exact &= {x for code in applicant.identity.codes if code.engine == "fused" for x in code.pairs}
    found, tipped = {}, set()
    for pair, values in totals.items():
        now, scale = replayed[pair][:, : values.shape[1]], np.abs(values).max(axis=1, keepdims=True)
        share = (np.abs(now - values) <= 1e-5 * scale).all(axis=0).mean()
        if share < (1 if pair in exact else 0.9):
            found[pair] = f"{earlier.name_of(pair)} now plays other runs, so its code or a built-in part has changed"
        elif share < 1:
            tipped.add(pair)
    return found, tipped
