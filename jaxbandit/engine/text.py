"""The fused engine's code, for reading."""

from jaxbandit.core.base import Environment, Policy
from jaxbandit.core.checks import MAX_STEPS, one_of, whole_number
from jaxbandit.core.errors import InputError
from jaxbandit.engine import contract
from jaxbandit.engine.cpu import cpu_kernel
from jaxbandit.engine.cuda import cuda_kernel
from jaxbandit.engine.model import model_for, parted
from jaxbandit.engine.schedule import DEFAULT_RECORDS
from jaxbandit.engine.tracing import traced
from jaxbandit.fuse import UnsupportedError


def kernel_text(policy: Policy, env: Environment, target: str = "cpu", *, steps: int = 1000) -> str:
    """Return the kernel that `simulate` would run: assembly for this ``"cpu"``, or PTX for ``"cuda"``.

    No GPU is needed.

    >>> import jaxbandit as jb
    >>> jb.kernel_text(jb.UCB(), jb.envs.GaussianTestbed(), target="cuda").count(".entry")
    1
    """
    one_of("target", target, ("cpu", "cuda"))
    contract.check_pair(policy, env)
    steps = whole_number("steps", steps, 1, MAX_STEPS)
    model = model_for(parted(policy), parted(env), steps, min(steps, DEFAULT_RECORDS))
    try:
        return cpu_kernel(traced(model)).assembly() if target == "cpu" else cuda_kernel(traced(model)).ptx
    except UnsupportedError as error:
        raise InputError(f"{model}: {error}") from None
