"""Times jaxbandit on the CPU, beside its rivals. Run it as ``python -m benchmarks.cpu [PART ...]``."""

import argparse

import jax

from benchmarks.interfaces import commands, files
from benchmarks.planning import ab_commands, planner
from benchmarks.races import engines, environments, policies, sizes, variations
from benchmarks.scale import accuracy, growth, sharing, stopping

PARTS = {
    part.__name__: part
    for part in (
        policies,
        environments,
        sizes,
        engines,
        variations,
        commands,
        files,
        planner,
        ab_commands,
        growth,
        accuracy,
        sharing,
        stopping,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    chosen = parser.parse_args().parts or PARTS
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}")
    jax.config.update("jax_platforms", "cpu")
    for name in chosen:
        print(f"\n{name}: {PARTS[name].__doc__}")
        PARTS[name]()
