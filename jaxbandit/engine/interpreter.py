"""Traces a jaxpr again with something else in the place of each value, through calls, branches and loops."""

import abc
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn, Literal

from jaxbandit.fuse import jaxprs

V = TypeVar("V")


def along_first_axes(values: Any, like: Any) -> Any:
    return lax.broadcast_in_dim(values, jnp.shape(like), range(jnp.ndim(values)))


class Interpreter(abc.ABC, Generic[V]):
    """A stand-in is a pytree. It may have a plain form or a larger one, but must keep one form around a loop."""

    #: The call into JAX that is being inlined. The lines inside such a function are not those of this caller.
    _origin: JaxprEqn | None = None

    @abc.abstractmethod
    def plain(self, value: Any) -> V:
        """Return the stand-in for an ordinary value."""

    @abc.abstractmethod
    def value(self, stand_in: V) -> Any: ...

    @abc.abstractmethod
    def grown(self, stand_in: V, like: V) -> V:
        """Return `stand_in` in the larger of its own form and that of `like`, which holds only types."""

    @abc.abstractmethod
    def equation(self, eqn: JaxprEqn, operands: list[V]) -> list[V]:
        """Do one equation. `nested` does those that hold other jaxprs."""

    def chosen_by(self, control: V, results: list[V]) -> list[V]:
        """Return the `results` of a branch or a loop whose course `control` decided."""
        return results

    def lent_to_loop(self, constant: V) -> Callable[[], V]:
        """Return how each pass of a scan gets a value from outside it."""
        return lambda: constant

    def evaluate(self, closed: Any, operands: Sequence[V]) -> list[V]:
        jaxpr, constants = jaxprs.opened(closed)
        bound = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(self.plain, constants), *operands], strict=True))

        def read(variables: Sequence[Any]) -> list[V]:
            return [self.plain(var.val) if isinstance(var, Literal) else bound[var] for var in variables]

        for eqn in jaxpr.eqns:
            placed = eqn.replace(source_info=self._origin.source_info) if self._origin else eqn
            bound.update(zip(eqn.outvars, self.equation(placed, read(eqn.invars)), strict=True))
        return read(jaxpr.outvars)

    def nested(self, eqn: JaxprEqn, operands: list[V]) -> list[V]:
        if (name := eqn.primitive.name) in jaxprs.CALLS:
            inner = copy.copy(self)
            inner._origin = eqn if jaxprs.calls_into_jax(eqn) else self._origin
            return inner.evaluate(eqn.params[jaxprs.CALLS[name]], operands)
        with jaxprs.as_if_at(eqn):
            return {"cond": self._cond, "while": self._while, "scan": self._scan}[name](eqn, operands)

    def _all_grown(self, stand_ins: Sequence[V], likes: Sequence[V]) -> list[V]:
        return [self.grown(*pair) for pair in zip(stand_ins, likes, strict=True)]

    def _cond(self, eqn: JaxprEqn, operands: list[V]) -> list[V]:
        which, *given = operands
        branches = [jax.jit(functools.partial(self.evaluate, branch)) for branch in eqn.params["branches"]]
        forms = [branch.eval_shape(given) for branch in branches]

        def take(branch: Callable[[list[V]], list[V]]) -> list[V]:
            return functools.reduce(self._all_grown, forms, branch(given))

        takers = [functools.partial(take, branch) for branch in branches]
        if platforms := eqn.params.get("branches_platforms"):
            versions = {
                name: each for names, each in zip(platforms, takers, strict=True) for name in names or ["default"]
            }
            return lax.platform_dependent(**versions)
        return self.chosen_by(which, lax.switch(self.value(which), takers))

    def _settled(self, carry: list[V], following: Callable[[list[V]], Sequence[V]]) -> list[V]:
        """Return `carry` in forms that hold whatever any number of passes make of it."""
        while True:  # forms only grow, so this ends
            before, carry = carry, self._all_grown(carry, jax.eval_shape(following, carry))
            if jax.tree.map(jax.typeof, before) == jax.tree.map(jax.typeof, carry):
                return carry

    def _while(self, eqn: JaxprEqn, operands: list[V]) -> list[V]:
        cut, later_cut = eqn.params["cond_nconsts"], eqn.params["cond_nconsts"] + eqn.params["body_nconsts"]

        def test(carry: list[V]) -> V:
            return self.evaluate(eqn.params["cond_jaxpr"], [*operands[:cut], *carry])[0]

        def body(carry: list[V]) -> list[V]:
            following = self.evaluate(eqn.params["body_jaxpr"], [*operands[cut:later_cut], *carry])
            following = self._all_grown(self.chosen_by(going := test(carry), following), carry)
            if not jaxprs.is_batched_loop(eqn):
                return following
            moves = functools.partial(
                along_first_axes, self.value(going)
            )  # under vmap, those that are done stand still
            return jax.tree.map(
                lambda new, old: lax.select(moves(new), new, old), following, self._all_grown(carry, following)
            )

        body = jax.jit(body)  # so that it is traced once for each form
        carry = lax.while_loop(
            lambda carry: jnp.any(self.value(test(carry))), body, self._settled(operands[later_cut:], body)
        )
        return self.chosen_by(test(carry), carry)

    def _scan(self, eqn: JaxprEqn, operands: list[V]) -> list[V]:
        constants, carried = jaxprs.scan_counts(eqn)
        start, rows = operands[constants : constants + carried], operands[constants + carried :]
        lent = [*map(self.lent_to_loop, operands[:constants])]

        @jax.jit
        def body(carry: list[V], row: list[V]) -> tuple[list[V], list[V]]:
            results = self.evaluate(eqn.params["jaxpr"], [*(get() for get in lent), *carry, *row])
            return self._all_grown(results[:carried], carry), results[carried:]

        row = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), rows)
        start = self._settled(
            start, lambda carry: body(carry, jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), row))[0]
        )
        carry, outputs = lax.scan(body, start, rows, eqn.params["length"], eqn.params["reverse"])
        return [*carry, *outputs]
