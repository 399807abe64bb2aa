"""The functions that the compiler is tested on. test_coverage.py checks that they reach every rule."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import ad_checkpoint, lax, random
from jax.scipy.stats import norm

from jaxbandit.core.keys import Purpose, step_key
from jaxbandit.core.multiply_add import multiply_add

FLOATS = ("float32", "float64")
INTEGERS = ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64")
SIGNED = (*FLOATS, "int8", "int32", "int64")
NUMBERS = (*FLOATS, *INTEGERS)
BITS = ("bool", *INTEGERS)
ALL = ("bool", *NUMBERS)


def _table(arity, dtypes, *names):
    return {name: (getattr(lax, name), arity, dtypes) for name in names}


#: By name: the function, its number of operands, and their types.
ELEMENTWISE = {
    **_table(2, NUMBERS, "add", "sub", "mul", "div", "rem"),
    **_table(2, ALL, "max", "min", "eq", "ne", "lt", "le", "gt", "ge"),
    **_table(2, BITS, "bitwise_and", "bitwise_or", "bitwise_xor"),
    **_table(2, INTEGERS, "shift_left", "shift_right_logical", "shift_right_arithmetic", "mulhi"),
    **_table(2, FLOATS, "atan2", "pow", "nextafter"),
    **_table(1, NUMBERS, "neg", "sign", "square"),
    **_table(1, SIGNED, "abs"),
    **_table(1, BITS, "bitwise_not"),
    **_table(1, INTEGERS, "population_count", "clz"),
    **_table(1, FLOATS, "floor", "ceil", "round", "is_finite", "sqrt", "rsqrt", "cbrt", "stop_gradient"),
    **_table(1, FLOATS, "exp", "exp2", "expm1", "log", "log1p", "logistic", "tanh", "erf", "erfc", "erf_inv"),
    **_table(1, FLOATS, "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
    **_table(3, ("float32", "int32", "uint8"), "clamp"),
    "lgamma": (lambda x: lax.lgamma(abs(x) + 3), 1, FLOATS),
    "multiply_add": (lambda x, y: multiply_add(x, 4, y), 2, FLOATS),  # an exact product, since XLA may round it
    "log2": (jnp.log2, 1, FLOATS),
    "total order": (lambda x, y: [lax.lt_to_p.bind(x, y), lax.le_to_p.bind(x, y)], 2, ("float32", "float64", "int32")),
    "round to even": (jnp.round, 1, FLOATS),
    "integer_pow": (lambda x: [x**0, x**1, x**2, x**3, x**5], 1, NUMBERS),
    "negative power": (lambda x: [x**-1, x**-2], 1, FLOATS),
    "convert": (lambda x: [x.astype(dtype) for dtype in ALL], 1, ALL),
    "bitcast": (lambda x: lax.bitcast_convert_type(x, f"uint{8 * x.itemsize}"), 1, NUMBERS),
    "where": (lambda x, y: jnp.where(x > y, x, y), 2, ALL),
    "select_n": (lambda x: lax.select_n(x % 3, x, -x, x + 1), 1, ("int32",)),
    "floor division": (lambda x, y: divmod(x, y), 2, ("int32", "uint32")),
    "constants": (lambda x: [jnp.maximum(x, 1), jnp.minimum(2, x), x + 0, x * 1, x * 0], 1, NUMBERS),
}


def _while(x, i):
    def body(state):
        count, values = state
        return count + 1, jnp.roll(values, 1).at[count].add(1.0)

    return lax.while_loop(lambda state: state[0] < i % 5, body, (0, x))


def _nested(x, i):
    def inner(n, values):
        return lax.cond(values[n] > 0, lambda: values.at[n].set(-1.0), lambda: values.at[i].add(0.5))

    def outer(values, bound):
        values = lax.fori_loop(0, (bound + i) % 4, inner, values)
        return values, values[0]

    return lax.scan(outer, x, jnp.arange(3))


def _swapping(x, i):
    return lax.fori_loop(0, i % 4, lambda n, pair: (pair[1].at[n].set(pair[0][i]), pair[0]), (x, -x))


def _old_value_still_needed(x, i):
    def outer(_, values):
        return lax.fori_loop(0, i % 3, lambda n, v: v.at[n].add(1.0), values) + values[::-1]

    return lax.fori_loop(0, i % 4, outer, x)


def _loop_in_branch(x, i):
    # This would never end in a lane that the branch leaves out.
    return lax.cond(
        i > 0, lambda: lax.while_loop(lambda n: n != 0, lambda n: n - jnp.sign(i) * (i > 0), i % 9 + 1), lambda: i
    )


def _scan_read_again(x, i):
    _, rows = lax.scan(lambda total, value: (total + value, total), 0.0, x)
    return rows, rows[::-1], rows


@jax.custom_vjp
def _doubled(x):
    return 2 * x


_doubled.defvjp(lambda x: (2 * x, None), lambda _, slope: (2 * slope,))
_TABLE = np.arange(70, dtype=np.float32) ** 2

#: Functions of a vector and an index that may be far out of range.
VECTOR = {
    "sort": lambda x, i: [jnp.sort(-x), jnp.argsort(x), jnp.argsort(x > 0, descending=True), jnp.lexsort((-x, x > 1))],
    "median": lambda x, i: jnp.nanmedian(jnp.clip(x, -9, 9)),
    "top_k": lambda x, i: [lax.top_k(x, 3), lax.top_k(jnp.arange(x.size) % (i % 4 + 1), x.size)],
    "while under vmap": lambda x, i: jax.vmap(lambda y: lax.while_loop(lambda z: z < 2, lambda z: z + 1, y))(
        x.clip(-3)
    ),
    "an array that a branch seldom replaces": lambda x, i: lax.fori_loop(
        0, 6, lambda n, y: lax.cond(n == i, lambda z: z[::-1] + y[0], lambda z: z, y.at[n].add(y[-1])).at[0].add(1), x
    ),
    "index": lambda x, i: x[i],
    "index by other types": lambda x, i: [x[i.astype(np.uint32)], x[i.astype(np.int8)], x[i.astype(np.uint8)]],
    "index with an array": lambda x, i: x[jnp.array([i, 0, i + 1, -i])],
    "take": lambda x, i: [jnp.take(x, jnp.arange(30) + i), jnp.take(x, i, mode="clip"), x.at[i].get(mode="fill")],
    "constant table": lambda x, i: jnp.asarray(_TABLE)[i] + x,
    "dynamic_slice": lambda x, i: lax.dynamic_slice(x, [i], [len(x) - 3]),
    "dynamic_update_slice": lambda x, i: [lax.dynamic_update_slice(x, -x[:n], [i]) for n in (1, len(x) - 2)],
    "at": lambda x, i: [getattr(x.at[i], how)(0.5) for how in ("set", "add", "subtract", "multiply", "min", "max")],
    "at, clipped": lambda x, i: x.at[i].add(1, mode="clip"),
    "at, repeated": lambda x, i: [x.at[jnp.array([i, 1, i])].add(2), x.at[(jnp.arange(40) + i) // 3].add(1)],
    "at, slices": lambda x, i: [x.at[1:4].set(0), x.at[::2].add(1)],
    "counts": lambda x, i: [jnp.zeros(len(x), int).at[i].add(1), (x > 0).at[i].set(True)],
    "one_hot": lambda x, i: jax.nn.one_hot(i, len(x)),
    "extremes": lambda x, i: [x.max(), x.min(), x.argmax(), x.argmin(), jnp.nanargmax(x)],
    "of bools": lambda x, i: [f(x > i) for f in (jnp.argmax, jnp.argmin, jnp.any, jnp.all, jnp.sum, jnp.max)],
    "of integers": lambda x, i: [f(x.astype(int) + i) for f in (jnp.argmax, jnp.min, jnp.prod, jnp.bitwise_xor.reduce)],
    "sums": lambda x, i: [x.sum(), x.mean(), x.var(), x[:0].sum(), x[:0].prod()],
    "running": lambda x, i: [x.cumsum(), jnp.cumprod(x / 4), lax.cummax(x), lax.cummin(x, reverse=True)],
    "running logs": lambda x, i: lax.cumlogsumexp(jnp.clip(x, -9, 9)),
    "softmax": lambda x, i: [jax.nn.softmax(x), jax.nn.log_softmax(x), jax.nn.logsumexp(x)],
    "rearranging": lambda x, i: [x[::-1], x[1::3], jnp.tile(x, 2), jnp.roll(x, i % 50), jnp.repeat(x, 2)],
    "joining": lambda x, i: [jnp.concatenate([x, x[:0], -x[:2]]), jnp.stack([x, -x], 1), *jnp.split(x, [2, 3])],
    "pad": lambda x, i: [jnp.pad(x, (2, 1), constant_values=7), lax.pad(x, 9.0, [(-1, 2, 1)])],
    "grad": lambda x, i: jax.grad(lambda y: jax.nn.log_softmax(y)[i] + (y * y).sum())(x),
    "slope of tanh": lambda x, i: jax.grad(lambda y: jnp.tanh(y).sum())(x),
    "normal distribution": lambda x, i: [norm.cdf(x), norm.ppf(norm.cdf(x / 4))],
    "searching": lambda x, i: [jnp.searchsorted(jnp.arange(len(x)) / 4, x, side) for side in ("left", "right")],
    "nonzero": lambda x, i: jnp.flatnonzero(x > 0, size=3),
    "calls": lambda x, i: [jax.checkpoint(jnp.negative)(x), jax.nn.relu(x), _doubled(x), jnp.array(x, copy=True)],
    "markers": lambda x, i: [
        ad_checkpoint.checkpoint_name(x, "x"),
        lax.optimization_barrier(x),
        lax.empty((3,), "int32") * 0,
    ],
    "by platform": lambda x, i: lax.platform_dependent(x, tpu=jnp.exp, default=jnp.negative),
    "cond": lambda x, i: lax.cond(i > 2, lambda: (jnp.tanh(x), 1), lambda: (x.at[0].set(5), i)),
    "switch": lambda x, i: lax.switch(i, [lambda: x, lambda: -x, lambda: x.cumsum(), lambda: x * 0 + 1]),
    "scan": lambda x, i: [lax.scan(lambda c, v: (c / 2 + v, c), 1.0, x, reverse=back) for back in (False, True)],
    "empty scan": lambda x, i: lax.scan(lambda c, v: (c + v, c), x[0], x[:0]),
    "scan read again": _scan_read_again,
    "while": _while,
    "nested loops": _nested,
    "swapping carries": _swapping,
    "old value still needed": _old_value_still_needed,
    "loop in a branch": _loop_in_branch,
}


def _count_and_flags(m, axes, flags):
    operands = (m > 0).astype(np.int32), (m == 1) * jnp.int32(8)
    return lax.reduce(operands, (jnp.int32(0), flags), lambda a, b: (a[0] + b[0], a[1] | b[1]), axes)


def _rows_changed_in_a_loop(m, i, j):
    def step(n, state):
        a, b, signs = state
        _, totals = lax.scan(lambda total, value: (total + value, total), 0.0, a[j + n])
        return a.at[i + n].set(totals), jnp.pad(b[:, 1:], [(0, 0), (0, 1)]) - a, signs.at[j].set(b[i] > 0)

    return lax.fori_loop(0, j % 4, step, (m, m[::-1], m > 0))


#: Functions of a matrix and two indices that may be far out of range.
MATRIX = {
    "sorting along axes": lambda m, i, j: [jnp.argsort(m, axis=0), jnp.sort(m, axis=1), lax.top_k(m, 2)],
    "rows and columns": lambda m, i, j: [m[i], m[:, j], m[i, j], m[i, 1:], m[jnp.array([i, j])]],
    "updates": lambda m, i, j: [m.at[i].add(m[0]), m.at[:, j].set(1), m.at[i, j].multiply(3), m.at[i, 1:].set(0)],
    "window": lambda m, i, j: lax.dynamic_update_slice(m, -lax.dynamic_slice(m, [j, i], [2, 2]), [i, j]),
    "batched": lambda m, i, j: jax.vmap(lambda row, n: (row[n], row.at[n].add(1)))(m, i + jnp.arange(len(m))),
    "batched windows": lambda m, i, j: jax.vmap(lambda row, n: lax.dynamic_slice(row, [n], [2]))(
        m, i + jnp.arange(len(m))
    ),
    "scattered window": lambda m, i, j: lax.scatter_add(
        m, jnp.array([i, j]), m[:2, :2], lax.ScatterDimensionNumbers((0, 1), (), (0, 1))
    ),
    "along an axis": lambda m, i, j: jnp.take_along_axis(m, m.argmax(1)[:, None] + j, 1),
    "axes": lambda m, i, j: [m.sum(0), m.max(1), m.sum(), m.argmin(0), m.cumsum(0), m.cumsum(1)],
    "shapes": lambda m, i, j: [
        m.T,
        m.ravel(),
        m.T.reshape(m.shape),
        m[None, :, None],
        *jnp.unstack(m, axis=1),
        jnp.flip(m),
    ],
    "diagonal": lambda m, i, j: [jnp.diag(m), jnp.diag(m[0]), jnp.trace(m)],
    "transposing reshape": lambda m, i, j: lax.reshape(m, (m.size,), (1, 0)),
    "broadcasting": lambda m, i, j: m[:, :1] * m[0] + jnp.eye(*m.shape),
    "products": lambda m, i, j: [
        m @ m[0],
        m.T @ m,
        jnp.outer(m[0], m[1]),
        jnp.einsum("ab,ab->a", m, m),
        m[:, :0] @ m[0, :0],
    ],
    "any reduction": lambda m, i, j: [_count_and_flags(m, axes, i % 5) for axes in ([0], [1], [0, 1])],
    "rows changed in a loop": _rows_changed_in_a_loop,
    "scan over rows": lambda m, i, j: lax.scan(lambda c, row: (c + row, c * row), m[0], m),
}


def _keys_in_a_loop(key):
    def body(state):
        key, total = state
        key, draw = random.split(key)
        return key, total + random.uniform(draw)

    return lax.while_loop(lambda state: state[1] < 2, body, (key, 0.0))[1]


def _key_arrays(key):
    keys = random.split(key, (3, 2))
    chosen = keys[random.randint(key, (), 0, 3), 1]
    joined = jnp.concatenate([keys.T.ravel(), random.clone(chosen)[None]]).at[0].set(key)
    return jax.vmap(random.bits)(joined), random.key_data(jnp.where(random.bernoulli(key), chosen, key))


def _draws_over_time(key):
    def draw(t):
        here = step_key(key, t, Purpose.SELECT)
        rarely = lax.cond(random.bernoulli(here, 0.2), lambda: random.normal(random.fold_in(here, 1)), lambda: 0.0)
        several = jax.vmap(random.normal)(random.split(here, 3))
        return rarely, several, random.normal(random.fold_in(here, t // 3)), random.uniform(here, (2,))

    return lax.map(draw, jnp.arange(11))


#: Functions of a key.
RANDOM = {
    "bits": lambda key: [
        random.bits(key, shape, dtype) for shape in [(), (2,), (3, 3), (120,)] for dtype in ("uint8", "uint32")
    ],
    "split": lambda key: [random.key_data(random.split(key, count)) for count in (2, 30)],
    "fold_in": lambda key: random.bits(random.fold_in(random.fold_in(key, 7), random.bits(key))),
    "uniform": lambda key: [random.uniform(key), random.uniform(key, (5,), minval=2, maxval=3)],
    "normal": lambda key: [random.normal(key), random.normal(key, (40,))],
    "bernoulli": lambda key: random.bernoulli(key, jnp.array([0, 0.3, 1])),
    "randint": lambda key: [random.randint(key, (), 0, 10), random.randint(key, (3,), -5, 100_000)],
    "categorical": lambda key: random.categorical(key, jnp.array([0.0, 1.0, -jnp.inf, 0.5])),
    "choice": lambda key: [random.choice(key, 4), random.choice(key, 3, p=jnp.array([0.2, 0.0, 0.8]))],
    "choice without replacement": lambda key: [
        random.choice(key, 5, (2,), replace=False, p=jnp.arange(5.0) / 10),
        random.permutation(key, 30),
    ],
    "gamma and beta": lambda key: [random.gamma(key, jnp.array([0.8, 1, 9])), random.beta(key, 2.0, 3.0, (2,))],
    "gumbel": lambda key: random.gumbel(key, (6,)),
    "exponential": lambda key: random.exponential(key, (3,)),
    "keys of its own": lambda key: random.uniform(
        random.fold_in(random.key(random.bits(key, dtype="uint16")), 3), (3,)
    ),
    "a closed-over key": lambda key: random.bits(random.fold_in(_FIXED_KEY, random.bits(key, dtype="uint32"))),
    "arrays of keys": _key_arrays,
    "keys in a loop": _keys_in_a_loop,
    "draws over time": _draws_over_time,
}
_FIXED_KEY = random.key(5)


def _triangular_solves(a, b):
    options = itertools.product([False, True], repeat=4)
    return [
        lax.linalg.triangular_solve(
            a, b if left else b.T, left_side=left, lower=low, transpose_a=flip, unit_diagonal=unit
        )
        for left, low, flip, unit in options
    ]


#: Functions of a well-conditioned square matrix and a few columns.
LINALG = {
    "solve": lambda a, b: [jnp.linalg.solve(a[::-1], b), jnp.linalg.inv(a), jnp.linalg.solve(jnp.stack([a, a.T]), b)],
    "lu": lambda a, b: [lax.linalg.lu(a[::-1]), lax.linalg.lu(b), lax.linalg.lu(b.T), lax.linalg.lu(0 * a)],
    "slogdet": lambda a, b: jnp.linalg.slogdet(a[::-1]),
    "cholesky": lambda a, b: [jnp.linalg.cholesky(a @ a.T), jnp.linalg.cholesky(-a @ a.T)],
    "triangular": _triangular_solves,
    "gradient": lambda a, b: jax.grad(lambda a: jnp.linalg.solve(a, b).sum())(a),
}
