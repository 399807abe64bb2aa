"""Writes single LLVM instructions, as text, for scalars and vectors alike."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandit.fuse.folding import COMPARISONS


class Register(NamedTuple):
    """An LLVM operand. With one lane it is a scalar."""

    name: str
    dtype: np.dtype
    lanes: int
    most: int | None = None  # as in a Value

    @property
    def type(self) -> str:
        return llvm_type(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def llvm_type(dtype: np.dtype, lanes: int = 1) -> str:
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    scalar = f"i{bits}" if dtype.kind != "f" else "float" if bits == 32 else "double"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def literal(number: Any, dtype: Any, lanes: int = 1) -> Register:
    dtype = np.dtype(dtype)
    text = f"0x{np.float64(dtype.type(number)).view(np.uint64):016X}" if dtype.kind == "f" else str(int(number))
    return Register(text if lanes == 1 else f"splat ({llvm_type(dtype)} {text})", dtype, lanes)


# For floats, signed integers, and unsigned integers or bools. No flag lets LLVM fuse a product into a sum: it would do
# so in one place and not in another, and differently for each target. Only an explicit "fma" is fused.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "ratio": ("fdiv", "", ""),  # of numbers far from overflow and underflow, which a GPU then need not check for
    "rem": ("", "srem", "urem"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    **{op: ("", op, op) for op in ("and", "or", "xor")},
    **{op: (f"fcmp o{op}", f"icmp s{op}", f"icmp u{op}") for op in ("lt", "le", "gt", "ge")},
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = {
    **{op: (op, "", "") for op in ("fma", "sqrt", "floor", "ceil", "round", "roundeven", "copysign")},
    "abs": ("fabs", "", ""),
    "min": ("minimum", "smin", "umin"),
    "max": ("maximum", "smax", "umax"),
    "popcount": ("", "ctpop", "ctpop"),
    "clz": ("", "ctlz", "ctlz"),
}


#: Rare functions, left to the C library, which takes the lanes one at a time.
LIBRARY_FUNCTIONS = (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh"),
    *("asinh", "acosh", "atanh", "cbrt", "erf", "erfc", "lgamma", "pow", "fmod"),
)
LIBRARY_CALL = re.compile(rf"@((?:{'|'.join(LIBRARY_FUNCTIONS)})f?)\(")


class Writer:
    """The body of one LLVM function."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.label = "entry"
        self._numbers = itertools.count()

    def fresh(self, prefix: str = "%v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def write(self, line: str) -> None:
        self.lines.append(f"  {line}")

    def named(self, instruction: str) -> str:
        name = self.fresh()
        self.write(f"{name} = {instruction}")
        return name

    def assign(self, instruction: str, dtype: Any, lanes: int) -> Register:
        return Register(self.named(instruction), np.dtype(dtype), lanes)

    def start(self, label: str) -> None:
        self.label = label
        self.lines.append(f"{label}:")

    @contextlib.contextmanager
    def only_if(self, condition: Register) -> Iterator[None]:
        then, end = self.fresh("then"), self.fresh("end")
        self.write(f"br {condition}, label %{then}, label %{end}")
        self.start(then)
        yield
        self.write(f"br label %{end}")
        self.start(end)

    @contextlib.contextmanager
    def counting(self, first: Register, stop: int) -> Iterator[Register]:
        """Loop over what is written within, with a counter from `first` up to but not including `stop`."""
        before, (top, again), following = self.label, map(self.fresh, ("loop", "again")), self.fresh()
        self.write(f"br label %{top}")
        self.start(top)
        counter = self.assign(f"phi {first.type} [{first.name}, %{before}], [{following}, %{again}]", first.dtype, 1)
        with self.only_if(self.op("lt", counter, literal(stop, first.dtype))):
            yield counter
            self.write(f"br label %{again}")
            self.start(again)
            self.write(f"{following} = add {counter}, 1")
            self.write(f"br label %{top}")
            self.start(self.fresh("unreached"))

    def call(self, function: str, result: str, *arguments: object) -> str:
        """Return the text of a call, and declare the function. Each argument is its type, a space, and its value."""
        types = [
            argument.type if isinstance(argument, Register) else str(argument).rsplit(" ", 1)[0]
            for argument in arguments
        ]
        self.declarations[f"declare {result} @{function}({', '.join(types)})"] = None
        return f"call {result} @{function}({', '.join(map(str, arguments))})"

    def load(self, address: str, dtype: np.dtype, lanes: int, alignment: int | None = None) -> Register:
        text = f"load {llvm_type(dtype, lanes)}, {address}, align {alignment or dtype.itemsize}"
        return self.assign(text, dtype, lanes)

    def store(self, address: str, value: Register) -> None:
        self.write(f"store {value}, {address}, align {value.dtype.itemsize}")

    def frozen(self, x: Register) -> Register:
        """Lanes that are switched off compute nonsense, which this makes a definite number."""
        return self.assign(f"freeze {x}", x.dtype, x.lanes) if x.name.startswith("%") else x

    def spread(self, x: Register, lanes: int) -> Register:
        """Copy a scalar to all lanes."""
        if x.lanes == lanes:
            return x
        if not x.name.startswith("%"):
            return Register(f"splat ({x})", x.dtype, lanes)
        first = self.assign(f"insertelement {llvm_type(x.dtype, lanes)} poison, {x}, i32 0", x.dtype, lanes)
        return self.shuffle(first, [0] * lanes)

    def shuffle(self, x: Register, lanes: Sequence[int]) -> Register:
        order = ", ".join(f"i32 {lane}" for lane in lanes)
        return self.assign(f"shufflevector {x}, {x.type} poison, <{len(lanes)} x i32> <{order}>", x.dtype, len(lanes))

    def lane(self, x: Register, lane: int) -> Register:
        return x if x.lanes == 1 else self.assign(f"extractelement {x}, i32 {lane}", x.dtype, 1)

    def joined(self, lanes: Sequence[Register]) -> Register:
        """Undo `lane`."""
        whole = lanes[0] if len(lanes) == 1 else Register("poison", lanes[0].dtype, len(lanes))
        for number, one in enumerate(lanes) if len(lanes) > 1 else ():
            whole = self.assign(f"insertelement {whole}, {one}, i32 {number}", one.dtype, len(lanes))
        return whole

    def any_lane(self, mask: Register) -> Register:
        if mask.lanes == 1:
            return mask
        bits = self.named(f"bitcast {mask} to i{mask.lanes}")
        return self.assign(f"icmp ne i{mask.lanes} {bits}, 0", bool, 1)

    def op(self, op: str, *args: Register, dtype: Any = None) -> Register:
        """Write one of a Program's operations. If any operand is a vector, the others become vectors."""
        lanes = max(arg.lanes for arg in args)
        args = tuple(self.spread(arg, lanes) for arg in args)
        first, column = args[0], "fi".find(args[0].dtype.kind)
        if op in _BINARY:
            return self.assign(
                f"{_BINARY[op][column]} {first}, {args[1].name}", bool if op in COMPARISONS else first.dtype, lanes
            )
        if op in _INTRINSICS:
            flags = ["i1 false"] if op == "clz" else []
            name = f"llvm.{_INTRINSICS[op][column]}.{overload(first)}"
            return self.assign(self.call(name, first.type, *args, *flags), first.dtype, lanes)
        if op == "select":
            return self.assign(f"select {first}, {args[1]}, {args[2]}", args[1].dtype, lanes)
        if op == "neg":
            return self.assign(f"fneg {first}", first.dtype, lanes)
        if op == "rough_reciprocal":
            return self.assign(self.call("llvm.nvvm.rcp.approx.ftz.f", first.type, first), first.dtype, lanes)
        if op == "mulhi":
            return self._high_product(*args)
        if op in ("cast", "view"):
            return self._convert(
                first, np.dtype(dtype), "bitcast" if op == "view" else _cast(first.dtype, np.dtype(dtype))
            )
        return self._library_call(op, args)

    def _convert(self, x: Register, dtype: np.dtype, instruction: str) -> Register:
        target = llvm_type(dtype, x.lanes)
        return (
            x._replace(dtype=dtype)
            if target == x.type
            else self.assign(f"{instruction} {x} to {target}", dtype, x.lanes)
        )

    def _high_product(self, a: Register, b: Register) -> Register:
        bits, extend = 8 * a.dtype.itemsize, "sext" if a.dtype.kind == "i" else "zext"
        wide = f"i{2 * bits}" if a.lanes == 1 else f"<{a.lanes} x i{2 * bits}>"
        shift = bits if a.lanes == 1 else f"splat (i{2 * bits} {bits})"
        wide_a, wide_b = (self.named(f"{extend} {x} to {wide}") for x in (a, b))
        high = self.named(f"lshr {wide} {self.named(f'mul {wide} {wide_a}, {wide_b}')}, {shift}")
        return self.assign(f"trunc {wide} {high} to {a.type}", a.dtype, a.lanes)

    def _library_call(self, name: str, args: Sequence[Register]) -> Register:
        dtype, name = args[0].dtype, name + "f" * (args[0].dtype == np.float32)
        calls = (self.call(name, llvm_type(dtype), *(self.lane(x, n) for x in args)) for n in range(args[0].lanes))
        return self.joined([self.assign(call, dtype, 1) for call in calls])


def overload(x: Register) -> str:
    """Return the suffix that picks an intrinsic's version for the type of `x`."""
    scalar = f"f{8 * x.dtype.itemsize}" if x.dtype.kind == "f" else llvm_type(x.dtype)
    return scalar if x.lanes == 1 else f"v{x.lanes}{scalar}"


def _cast(source: np.dtype, target: np.dtype) -> str:
    grows = target.itemsize > source.itemsize or source.kind == "b"
    if source.kind == "f":
        return {"f": "fpext" if grows else "fptrunc", "i": "fptosi", "u": "fptoui"}[target.kind]
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    return "trunc" if not grows or target.kind == "b" else "sext" if source.kind == "i" else "zext"
