"""All that depends on the version of JAX or on its private attributes. It covers JAX 0.10 to 0.12."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import lax
from jax._src.dtypes import canonicalize_value
from jax._src.source_info_util import user_frame
from jax.extend import source_info_util
from jax.extend.core import JaxprEqn, Literal

#: Primitives that only call a jaxpr, and the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def opened(jaxpr: Any) -> tuple[Any, list[Any]]:
    """Return a jaxpr and its constants. JAX 0.10 has a type with constants and one without; later there is one."""
    return getattr(jaxpr, "jaxpr", jaxpr), list(getattr(jaxpr, "consts", ()))


def inner_jaxprs(eqn: JaxprEqn) -> list[Any]:
    """Return those that a call, a branch or a loop holds."""
    name = eqn.primitive.name
    held = {"while": ("cond_jaxpr", "body_jaxpr"), "scan": ("jaxpr",)}.get(name, [CALLS[name]] if name in CALLS else [])
    return list(eqn.params["branches"]) if name == "cond" else [eqn.params[parameter] for parameter in held]


def inputs_behind(jaxpr: Any, output: Any) -> set[Any]:
    """Return the inputs that one of a jaxpr's outputs may depend on."""
    needed = set() if isinstance(output, Literal) else {output}
    for eqn in reversed(jaxpr.eqns):
        if eqn.effects or not needed.isdisjoint(eqn.outvars):
            needed.update(var for var in eqn.invars if not isinstance(var, Literal))
    return needed.intersection(jaxpr.invars)


def as_if_at(eqn: JaxprEqn) -> contextlib.AbstractContextManager[Any]:
    """Have new equations come from the line that made `eqn`."""
    return source_info_util.user_context(eqn.source_info.traceback)


def replay(eqn: JaxprEqn, operands: Sequence[Any]) -> list[Any]:
    """Apply an equation to new operands, as if from the line that first made it."""
    with as_if_at(eqn), eqn.ctx.manager:
        results = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
    return results if eqn.primitive.multiple_results else [results]


def traced_as(eqn: JaxprEqn, function: Callable[..., Any]) -> Any:
    """Return the jaxpr of `function`, for operands like those of `eqn`."""
    types = [jax.ShapeDtypeStruct(var.aval.shape, var.aval.dtype) for var in eqn.invars]  # type: ignore[attr-defined]
    return jax.make_jaxpr(function)(*types)


def is_batched_loop(eqn: JaxprEqn) -> bool:
    return bool(opened(eqn.params["cond_jaxpr"])[0].outvars[0].aval.shape)


def _while_any(eqn: JaxprEqn, *operands: Any) -> Any:
    """Do what a loop under vmap does: go on until all are done, and let those that are stand still."""
    cut, later_cut = eqn.params["cond_nconsts"], eqn.params["cond_nconsts"] + eqn.params["body_nconsts"]

    def going(state: list[Any]) -> Any:
        return called(eqn.params["cond_jaxpr"], *operands[:cut], *state)[0]

    def advance(state: list[Any]) -> list[Any]:
        moves, following = going(state), called(eqn.params["body_jaxpr"], *operands[cut:later_cut], *state)
        spread = (lax.broadcast_in_dim(moves, part.shape, range(moves.ndim)) for part in state)
        return list(map(lax.select, spread, following, state))

    return lax.while_loop(lambda state: going(state).any(), advance, list(operands[later_cut:]))


def in_plainer_terms(eqn: JaxprEqn) -> Callable[..., Any]:
    """Return code for a batched loop, ``random_gamma``, or a high-level primitive such as 0.12's ``searchsorted``."""
    if eqn.primitive.name == "while":
        return functools.partial(_while_any, eqn)
    if eqn.primitive.name != "random_gamma":
        return lambda *operands: eqn.primitive.to_lojax(*operands, **eqn.params)
    module = importlib.import_module("jax._src.random.core")
    sampler = getattr(module, "_gamma_impl", None) or module._gamma_impl_local
    return lambda key, shapes: sampler(key, shapes, log_space=eqn.params["log_space"])


def called(closed: Any, *operands: Any) -> list[Any]:
    return jax.core.eval_jaxpr(*opened(closed), *operands)


def scan_counts(eqn: JaxprEqn) -> tuple[int, int]:
    """Return how many of a scan's operands are constants, and how many are carried."""
    if "ft_in" in eqn.params:
        constants, carried, _ = eqn.params["ft_in"].unpack()
        return len(constants), len(carried)
    return eqn.params["num_consts"], eqn.params["num_carry"]


def is_key(aval: Any) -> bool:
    return jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)


def key_impl(aval: Any) -> Any:
    """Return the object that holds a key type's ``key_shape``, ``seed``, ``split``, ``fold_in`` and ``random_bits``."""
    return aval.dtype._impl


def draws_one_stream(eqn: JaxprEqn) -> bool:
    return eqn.params.get("num_streams", 1) == 1


def trace(function: Callable[..., Any], *types: tuple[tuple[int, ...], np.dtype]) -> Any:
    return jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in types))


def source_line(eqn: JaxprEqn) -> str:
    """Return the innermost line outside JAX that led to `eqn`."""
    return source_info_util.summarize(eqn.source_info)


def source_file(eqn: JaxprEqn) -> str:
    """Return the file of that line."""
    frame = user_frame(eqn.source_info.traceback)
    return frame.file_name if frame else ""


def calls_into_jax(eqn: JaxprEqn) -> bool:
    """Whether `eqn` calls a jitted function of JAX's own."""
    return (
        eqn.primitive.name == "jit"
        and str(Path(jax.__file__).parent) in eqn.params["jaxpr"].jaxpr.debug_info.func_src_info
    )


def refresh_narrowed_copy(array: np.ndarray) -> None:
    """JAX keeps its 32-bit copy of a 64-bit NumPy array while any jaxpr holds it, whatever is done to the original."""
    if array.dtype.kind in "iufc" and jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype:
        copy = np.asarray(canonicalize_value(array))
        copy.flags.writeable = True
        with np.errstate(over="ignore"):
            copy[...] = array


def distributed_client() -> Any:
    """Return this process's connection to the coordinator of ``jax.distributed``, which has a key-value store."""
    return jax._src.distributed.global_state.client  # type: ignore[attr-defined]
