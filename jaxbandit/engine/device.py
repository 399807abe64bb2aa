"""What the engines that run inside ``jax.jit`` share: laying tiles out over a call, and pooling them on the device."""

import abc
import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandit.engine.base import Plan, Played, Tile, Worker, in_background
from jaxbandit.engine.model import is_bulky
from jaxbandit.engine.pace import Pace
from jaxbandit.engine.pooling import rebased
from jaxbandit.engine.recording import Numbers, Progress, Totals
from jaxbandit.engine.schedule import Chunk
from jaxbandit.engine.tracing import Traced
from jaxbandit.fuse import Moments

#: Runs go in groups of this many, all of one setting. Groups are pooled this many at a time, and so on up.
GROUP = 32
_TILE_BYTES, _MOST_TILE_GROUPS = 2**29, 4096


class Capacity(NamedTuple):
    """The calls that suit a kind of device."""

    widths: tuple[int, ...]  # the groups in a call. Each is compiled for when first needed
    levels: int  # of pooling above the group, each of which makes tiles GROUP times larger
    tiles: int
    threads: int


# One width, padded if need be, because XLA's rounding can change with an array's shape.
CPU = Capacity(widths=(8,), levels=0, tiles=8, threads=4096)
# Large tiles, or the host could not keep up. A second thread takes in results while the first's call runs.
ACCELERATOR = Capacity(widths=(64, 256, 1024, 4096, 8192), levels=3, tiles=128, threads=2)


class Layout(NamedTuple):
    """For each group of a call: its tile, its first run's number, and how many runs it has."""

    tiles: Any
    first_runs: Any
    counts: Any
    #: For each level of pooling, the entries of the level below that each of its own takes in, padded with -1.
    members: list[Any]


def laid_out(tiles: Sequence[tuple[int, int]], groups: int, capacity: Capacity) -> Layout:
    """`tiles` holds the first run and the number of runs of each."""
    sizes = np.array(tiles)
    owners, starts, counts = _cut(sizes[:, 1])
    columns = [owners, sizes[owners, 0] + starts, counts]
    members = []
    for level in range(1, capacity.levels + 1):
        entries = np.bincount(owners)
        owners, starts, counts = _cut(entries)
        places = np.arange(GROUP)
        taken = np.where(
            places < counts[:, None], (entries.cumsum() - entries)[owners, None] + starts[:, None] + places, -1
        )
        most = min(groups, capacity.tiles) + (groups // GROUP**level if level < capacity.levels else 0)
        members.append(np.pad(taken.astype(np.int32), ((0, most - len(taken)), (0, 0)), constant_values=-1))
    owners, first_runs, counts = (np.pad(column.astype(np.int32), (0, groups - len(column))) for column in columns)
    return Layout(owners, first_runs, counts, members)


def _cut(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut each size into pieces of at most GROUP. Return each piece's owner, its start there, and its length."""
    pieces = -(-sizes // GROUP)
    owners = np.repeat(np.arange(len(sizes)), pieces)
    starts = GROUP * (np.arange(len(owners)) - (pieces.cumsum() - pieces)[owners])
    return owners, starts, np.minimum(sizes[owners] - starts, GROUP)


def _pooled(moments: Moments, runs: Array) -> Moments:
    """Pool along the second axis, of length GROUP, in a tree whose shape XLA may not change."""
    first, runs = moments.first[:, :1], jnp.expand_dims(runs, range(2, moments.first.ndim))
    sums = [jnp.where(runs > 0, terms, 0) for terms in rebased(moments, runs, first)]
    while sums[0].shape[1] > 1:
        sums = [jnp.add(*jnp.split(terms, 2, axis=1)) for terms in sums]
    return Moments(*(part[:, 0] for part in (first, *sums)))


def group_moments(values: Array, counts: Array) -> Moments:
    """Pool each group of an array whose first axis is the runs."""
    counted = (jnp.arange(GROUP) < counts[:, None]).astype(np.int32)
    return _pooled(Moments(values.reshape(-1, GROUP, *values.shape[1:]), 0, 0), counted)


def _tile_moments(moments: Moments, layout: Layout) -> Moments:
    runs = layout.counts
    for members in layout.members:
        runs = jnp.where(members >= 0, runs[members], 0)
        moments, runs = _pooled(Moments(*(part[members] for part in moments)), runs), runs.sum(axis=1)
    return moments


def tiled(numbers: Numbers, tiles: int) -> Numbers:
    """Return the types of a call's numbers: a row for each tile, but one copy of what is bulky."""
    return jax.tree.map(lambda x: x if is_bulky(x) else jax.ShapeDtypeStruct((tiles, *x.shape), x.dtype), numbers)


def of_tile(types: Numbers, numbers: Numbers, tile: Array) -> Numbers:
    return jax.tree.map(lambda one, given: given if is_bulky(one) else given[tile], types, numbers)


class _Outputs(NamedTuple):
    """What the host reads of a call. The first two have a row of Moments for each tile."""

    curves: Any
    pulls: Any
    by_run: Any
    may_be_faulty: Any
    regrets: Any


class DeviceEngine(abc.ABC):
    name: str

    def __init__(self, traced: Traced, device: Any, capacity: Capacity, group_bytes: int) -> None:
        self.traced, self.types, self.jax_device, self.capacity = traced, traced.types, device, capacity
        self.device = "cpu" if device.platform == "cpu" else f"{device.platform} ({device.device_kind})"
        self.group_bytes = group_bytes
        fitting = 1 << max(1, _TILE_BYTES // group_bytes).bit_length() - 1  # a power of two, so that tiles fill a call
        self.tile_groups = min(GROUP**capacity.levels, _MOST_TILE_GROUPS, fitting)
        #: Threads that set up their calls side by side would contend for the GIL, and all be late.
        self.launching = contextlib.nullcontext() if device.platform == "cpu" else threading.Lock()
        self.layout = functools.lru_cache(maxsize=16)(self._layout)
        self._compiled, self._paces = (
            functools.cache(self._compile),
            collections.defaultdict[int, Pace](lambda: Pace(fixed_seconds=None)),
        )

    @abc.abstractmethod
    def play(
        self, numbers: Numbers, seed: Array, chunk: Chunk, layout: Layout, progress: Progress
    ) -> tuple[Progress, Moments, Array | None]:
        """Do `play_chunk` for all groups, and pool the curves of each. `numbers` are `tiled`."""

    @abc.abstractmethod
    def progress_shape(self, groups: int, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the shape in which `play` holds an array that has `shape` in each run."""

    @abc.abstractmethod
    def by_run(self, array: Any) -> Any:
        """Give such an array, of JAX's or NumPy's, the runs as its first axis."""

    @abc.abstractmethod
    def from_runs(self, array: np.ndarray) -> np.ndarray:
        """Undo `by_run`."""

    def compiler_options(self, platform: str) -> dict[str, Any]:
        # Otherwise XLA chooses among ways to add up by timing them, and last bits differ from one process to the next.
        return {"xla_gpu_autotune_level": 0} if platform == "gpu" else {}

    def plan(self, settings: int, runs: int) -> Plan:
        groups = self._width(min(settings, self.capacity.tiles) * -(-runs // GROUP))
        tiles, tile_runs = min(groups, self.capacity.tiles), GROUP * self.tile_groups
        is_on_host = self.jax_device.platform == "cpu"
        return Plan(
            tile_runs=(tile_runs, tile_runs),
            can_mix=lambda _: True,
            most_tiles=tiles,
            most_runs=GROUP * groups,
            grain=GROUP,
            width=GROUP * groups,
            most_threads=self.capacity.threads,
            pace=self._paces[groups],
            call_runs=GROUP * groups,
            call_tiles=min(tiles, settings * -(-runs // tile_runs)),
            worker_bytes=groups * (GROUP * self.types.run_bytes + self.group_bytes * is_on_host),
        )

    def workers(self, plan: Plan, numbers: Numbers) -> Callable[[], Worker]:
        bulky = jax.tree.map(lambda x: jax.device_put(x, self.jax_device) if is_bulky(x) else False, numbers)
        groups = plan.width // GROUP
        with jax.enable_x64(self.traced.x64):
            return functools.partial(_Worker, self, self._compiled(groups), groups, bulky, self.blank_progress(groups))

    def _width(self, wanted: int) -> int:
        """Return the groups in a call: enough for the study, if a quarter of the free memory holds them."""
        memory = self.jax_device.memory_stats() or {}
        free = memory.get("bytes_limit", 4 * _TILE_BYTES) - memory.get("bytes_in_use", 0)
        if self.traced.model.keeps_regrets:  # the host must hold those
            wanted = min(wanted, self.tile_groups)
        fitting = [width for width in self.capacity.widths if width * self.group_bytes <= free / 4]
        width = next((width for width in fitting if width >= wanted), max(fitting, default=0))
        return width if width >= min(wanted, self.tile_groups) else self.tile_groups

    def _layout(self, tiles: Sequence[tuple[int, int]], groups: int) -> Layout:
        return jax.device_put(laid_out(tiles, groups, self.capacity), self.jax_device)

    def _call(self, numbers: Numbers, seed: Array, chunk: Chunk, layout: Layout, progress: Progress) -> Any:
        progress, curves, regrets = self.play(numbers, seed, chunk, layout, progress)
        pulls, regrets = jax.tree.map(self.by_run, (progress.totals.pulls, regrets))
        pulls = group_moments(pulls.astype(curves.first.dtype), layout.counts)
        pooled_curves, pooled_pulls = (jnp.stack(_tile_moments(moments, layout), axis=1) for moments in (curves, pulls))
        are_suspect = progress.totals.are_suspect().reshape(-1, GROUP) & (layout.counts > 0)[:, None]
        by_run = [jnp.ravel(totals) for totals in progress.totals.by_run()]
        return progress, _Outputs(pooled_curves, pooled_pulls, by_run, are_suspect.any(), regrets)

    @functools.cached_property
    def blank_progress(self) -> Callable[[int], Progress]:
        def zeros(groups: int) -> Progress:
            return jax.tree.map(lambda x: jnp.zeros(self.progress_shape(groups, x.shape), x.dtype), self.types.progress)

        return jax.jit(zeros, static_argnums=0, out_shardings=self._place)

    @property
    def _place(self) -> Any:
        return jax.sharding.make_single_device_sharding(self.jax_device)

    def lowered(self, groups: int) -> Any:
        typed = functools.partial(jax.ShapeDtypeStruct, sharding=self._place)
        # A copy that the host asked for afterwards would wait for the other thread's call, which is by then under way.
        readable = self._place.with_memory_kind("pinned_host") if self.jax_device.platform == "gpu" else self._place
        types, layout = self.types, laid_out([(0, 1)], groups, self.capacity)
        with jax.enable_x64(self.traced.x64):
            return jax.jit(self._call, out_shardings=(self._place, readable)).lower(
                *jax.tree.map(
                    lambda x: typed(x.shape, x.dtype),
                    (tiled(types.numbers, self.capacity.tiles), types.seed, types.chunk, layout),
                ),
                jax.tree.map(lambda x: typed(self.progress_shape(groups, x.shape), x.dtype), types.progress),
            )

    def _compile(self, groups: int) -> Any:
        return in_background(
            functools.partial(self.lowered(groups).compile, self.compiler_options(self.jax_device.platform))
        )()


class _Worker:
    def __init__(self, engine: DeviceEngine, compiled: Any, groups: int, bulky: Numbers, blank: Progress) -> None:
        self.engine, self.compiled, self.groups, self.bulky, self.progress = engine, compiled, groups, bulky, blank
        self.width = GROUP * groups
        self.same_precision = functools.partial(jax.enable_x64, engine.traced.x64)  # it can differ between threads

    def begin(self, tiles: Sequence[Tile], states: list[list[np.ndarray]] | None) -> None:
        engine = self.engine
        starts = np.cumsum([0, *(GROUP * -(-tile.runs // GROUP) for tile in tiles)])
        self.spans = [slice(start, start + tile.runs) for tile, start in zip(tiles, starts, strict=False)]
        self.layout = engine.layout(tuple((tile.first_run, tile.runs) for tile in tiles), self.groups)
        self.numbers = jax.tree.map(
            lambda kept, *leaves: np.array(leaves) if kept is False else kept,
            self.bulky,
            *(tile.numbers for tile in [*tiles, *[tiles[0]] * (engine.capacity.tiles - len(tiles))]),
        )
        if states:
            leaves = [engine.from_runs(self._spread(parts)) for parts in zip(*states, strict=True)]
            with self.same_precision():
                self.progress = jax.device_put(
                    jax.tree.unflatten(jax.tree.structure(self.progress), leaves), engine.jax_device
                )

    def _spread(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Idle lanes get a copy of a real run, since any loop in the policy must end for them too."""
        whole = parts[0][:1].repeat(self.width, axis=0)
        for span, part in zip(self.spans, parts, strict=True):
            whole[span] = part
        return whole

    def play(self, seed: np.ndarray, chunk: Chunk) -> list[Played]:
        with self.same_precision(), self.engine.launching:
            self.progress, outputs = self.compiled(self.numbers, seed, chunk, self.layout, self.progress)
        curves, pulls, by_run, may_be_faulty, regrets = jax.tree.map(np.asarray, jax.block_until_ready(outputs))

        @functools.cache
        def fetched(chosen: Callable[[Totals], Sequence[Any]]) -> Sequence[np.ndarray]:
            return by_run if chosen is Totals.by_run else jax.device_get(chosen(self.progress.totals))

        def played(curves: np.ndarray, pulls: np.ndarray, span: slice) -> Played:
            return Played(
                Moments(*curves),
                functools.partial(Moments, *pulls),
                lambda chosen: [array.reshape(-1)[span] for array in fetched(chosen)],
                may_be_faulty,
                None if regrets is None else regrets[span],
            )

        return list(map(played, curves, pulls, self.spans))

    def states(self) -> list[list[np.ndarray]]:
        leaves = [self.engine.by_run(leaf) for leaf in jax.device_get(jax.tree.leaves(self.progress))]
        return [[leaf[span] for leaf in leaves] for span in self.spans]
