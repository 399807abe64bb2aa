"""Counts the registers and instructions of the kernels for an H100. Run it as ``python -m benchmarks.instructions``.

It needs no GPU, but only ptxas and nvdisasm, which the benchmark extra brings.
"""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import nvidia

import jaxbandit as jb
from benchmarks.work import POLICIES, print_row, testbed
from jaxbandit.engine.cuda import cuda_kernel
from jaxbandit.engine.model import model_for, parted
from jaxbandit.engine.tracing import traced


class Counts(NamedTuple):
    registers: int
    spilled_bytes: int
    shared_bytes: int
    every_step: int
    #: The lengths of the stretches that only some steps take, such as a refill of draws or the breaking of a tie.
    some_steps: list[int]


def _run(tool: str, *arguments: object) -> str:
    path = next(path for root in nvidia.__path__ for path in Path(root).glob(f"*/bin/{tool}"))
    return subprocess.check_output([path, *map(str, arguments)], stderr=subprocess.STDOUT, text=True)


def _time_loop(listing: str) -> tuple[int, list[int]]:
    """Walk the longest loop, which records a step, and take every branch that skips forward within a step."""
    lines, labels = [], {}
    for label, instruction in re.findall(r"^(\.L_x_\d+):|^\s+/\*\w+\*/\s+(.*?);", listing, re.MULTILINE):
        labels[label] = len(lines)
        lines += [instruction] if instruction else []
    jumps = {n: labels[found[1]] for n, line in enumerate(lines) if (found := re.search(r"BRA.*\((\.L_x_\d+)\)", line))}
    loops = sorted(((end - start, start, end) for end, start in jumps.items() if start <= end), reverse=True)
    (_, place, end), (_, first_of_step, last_of_step) = loops[:2]
    taken, skipped = 0, []
    while place <= end:
        target, taken, place = jumps.get(place, 0), taken + 1, place + 1
        if target > place and not place <= first_of_step <= last_of_step < target:
            skipped.append(target - place)
            place = target
    return taken, skipped


def counted(policy: jb.Policy, env: jb.Environment) -> Counts:
    ptx = cuda_kernel(traced(model_for(parted(policy), parted(env), 1000, 1000)), capability=9.0).ptx
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx)
        report, listing = _run("ptxas", "-v", "-arch=sm_90", source, "-o", binary), _run("nvdisasm", "-c", binary)
    sizes = (int(re.findall(rf"(\d+) {what}", report)[0]) for what in ("registers", "bytes spill stores", "bytes smem"))
    return Counts(*sizes, *_time_loop(listing))


def main() -> None:
    heading = ["Policy", "Registers", "Bytes spilled", "Shared bytes a block", "At every step", "At some steps"]
    print_row(heading, heading=True)
    for name, policy in POLICIES.items():
        *sizes, stretches = counted(policy, testbed(policy, 10))
        print_row([name, *sizes, ", ".join(str(length) for length in stretches if length > 9)])


if __name__ == "__main__":
    main()
