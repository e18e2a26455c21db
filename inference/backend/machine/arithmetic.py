"""PyTensor's scalar operations as vector instructions. Truth values are the numbers 0 and 1."""

import ctypes
import math
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from typing import cast

import numpy as np
from pytensor.scalar import ScalarOp
from scipy.special import cython_special

from bayesmlp.inference.backend.machine.assembly import Code
from bayesmlp.inference.backend.machine.series import LOG_ROOTS, PIVOT, erfcinv_series, erfcx_series

type Operand = str | float
DEAR = 20  # the cost of a function such as exp, in additions

_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
_LOG_LARGEST = math.log(np.finfo(float).max)
_COMPARISONS = {"GT": "ogt", "GE": "oge", "LT": "olt", "LE": "ole", "EQ": "oeq", "NEQ": "une"}


def _in_doubles[Method: Callable[..., str]](method: Method) -> Method:
    """For a function that works on the bits of a double, or calls C's."""

    @wraps(method)
    def widened(self: "Arithmetic", *operands: Operand, **options: str) -> str:
        code = self.code
        wide = [code.widened(x) if isinstance(x, str) else x for x in operands]
        with code.in_doubles():
            result = method(self, *wide, **options)
        return code.narrowed(result)

    return cast(Method, widened)


class Arithmetic:
    """Each method writes one operation, and returns its result's name."""

    def __init__(self, code: Code) -> None:
        self.code = code

    def named(self, x: Operand) -> str:
        return x if isinstance(x, str) else self.code.constant(x)

    def _binary(self, instruction: str, *operands: Operand) -> str:
        kind = self.code.vector()
        return reduce(
            lambda a, b: self.code.value(f"{instruction} {kind} {a}, {b}"),
            map(self.named, operands),
        )

    def add(self, *terms: Operand) -> str:
        return self._binary("fadd contract", *terms)

    def sub(self, a: Operand, b: Operand) -> str:
        return self._binary("fsub contract", a, b)

    def mul(self, *factors: Operand) -> str:
        return self._binary("fmul contract", *factors)

    def unfused(self, instruction: str, *terms: Operand) -> str:
        """An "fadd" or "fsub" that is not merged with a product, so that a·b − a·b is exactly 0."""
        return self._binary(instruction, *terms)

    def div(self, a: Operand, b: Operand) -> str:
        return self._binary("fdiv", a, b)

    def call(self, name: str, *operands: Operand) -> str:
        return self.code.intrinsic(name, *map(self.named, operands))

    def compare(self, how: str, a: Operand, b: Operand) -> str:
        return self._number(self._binary(f"fcmp {how}", a, b))

    def logical(self, how: str, *operands: Operand) -> str:
        kind, truths = self.code.vector("i1"), map(self._truth, operands)
        return self._number(reduce(lambda a, b: self.code.value(f"{how} {kind} {a}, {b}"), truths))

    def _number(self, truth: str) -> str:
        number = self.code.value(f"uitofp {self.code.vector('i1')} {truth} to {self.code.vector()}")
        self.code.truths[number] = truth
        return number

    def _truth(self, x: Operand) -> str:
        return self.code.truths.get(self.named(x)) or self._binary("fcmp une", x, 0.0)

    def switch(self, condition: Operand, a: Operand, b: Operand) -> str:
        kind, test = self.code.vector(), f"{self.code.vector('i1')} {self._truth(condition)}"
        return self.code.value(f"select {test}, {kind} {self.named(a)}, {kind} {self.named(b)}")

    def at_least(self, x: Operand, floor: Operand) -> str:
        """The larger of the two, where only x can be NaN."""
        return self.switch(self.compare("olt", x, floor), floor, x)

    def at_most(self, x: Operand, ceiling: Operand) -> str:
        """The smaller of the two, where only x can be NaN."""
        return self.switch(self.compare("ogt", x, ceiling), ceiling, x)

    def maximum(self, a: Operand, b: Operand) -> str:
        return self._unless_nan(b, self.at_least(a, b))

    def minimum(self, a: Operand, b: Operand) -> str:
        return self._unless_nan(b, self.at_most(a, b))

    def clip(self, x: Operand, low: Operand, high: Operand) -> str:
        return self.switch(self.compare("olt", x, low), low, self.at_most(x, high))

    def sign(self, x: Operand) -> str:
        above, below = self.compare("ogt", x, 0.0), self.compare("olt", x, 0.0)
        return self._unless_nan(x, self.sub(above, below))

    def _unless_nan(self, x: Operand, result: str) -> str:
        return self.switch(self.compare("uno", x, 0.0), x, result)

    def power(self, x: Operand, y: Operand) -> str:
        if y in (1, 2, 3, 4):
            return self.mul(*[x] * int(y))
        if y in (-0.5, -1, -2, -3):
            return self.div(1.0, self.power(x, -float(y)))
        return self.call("sqrt", x) if y == 0.5 else self.call("pow", x, y)

    def _polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        highest, *rest = reversed(coefficients)
        return reduce(lambda sum_, c: self.add(self.mul(sum_, x), c), rest, self.named(highest))

    def _bits(self, instruction: str, bits: str, other: str | int) -> str:
        other = other if isinstance(other, str) else self.code.repeated(f"i64 {other}")
        return self.code.value(f"{instruction} {self.code.vector('i64')} {bits}, {other}")

    def _cast(self, x: str, source: str, target: str, how: str = "bitcast") -> str:
        return self.code.value(
            f"{how} {self.code.vector(source)} {x} to {self.code.vector(target)}"
        )

    @_in_doubles
    def exp(self, x: Operand) -> str:
        """2ⁿ eʳ with |r| ≤ ½ log 2, and Taylor's series for eʳ. The C library's is not a vector."""
        vanishes, negative = self.compare("olt", x, -746.0), self.compare("olt", x, 0.0)
        safe = self.switch(vanishes, 0.0, self.at_most(x, 710.0))  # an underflow is slow
        n = self.call("rint", self.mul(safe, 1 / math.log(2)))
        r = self.sub(self.sub(safe, self.mul(n, _LN2_HIGH)), self.mul(n, _LN2_LOW))
        series = self._polynomial(r, [1 / math.factorial(k) for k in range(14)])
        # At either end, 2ⁿ is outside the exponent's range, so it is applied in two factors.
        biased = self.add(n, self.switch(negative, 2.0**52 + 1023 + 64, 2.0**52 + 1023 - 64))
        first = self._cast(
            self._bits("shl", self._cast(biased, "double", "i64"), 52), "i64", "double"
        )
        result = self.mul(series, first, self.switch(negative, 2.0**-64, 2.0**64))
        return self.switch(vanishes, 0.0, result)

    @_in_doubles
    def log(self, x: Operand) -> str:
        """Of 2ⁿ m with √½ ≤ m < √2, by the series for 2 artanh((m − 1) / (m + 1))."""
        subnormal = self.compare("olt", x, float(np.finfo(float).tiny))
        bits = self._cast(self.switch(subnormal, self.mul(x, 2.0**64), x), "double", "i64")
        n = self._bits("ashr", self._bits("sub", bits, int(np.sqrt(0.5).view(np.int64))), 52)
        m = self._cast(self._bits("sub", bits, self._bits("shl", n, 52)), "i64", "double")
        s = self.div(self.sub(m, 1.0), self.add(m, 1.0))
        series = self.mul(s, self._polynomial(self.mul(s, s), [2 / (2 * k + 1) for k in range(11)]))
        whole = self._cast(self._cast(n, "i64", "i32", "trunc"), "i32", "double", "sitofp")
        whole = self.sub(whole, self.switch(subnormal, 64.0, 0.0))
        inside = self.add(self.mul(whole, math.log(2)), series)
        inside = self.switch(self.compare("oeq", x, 0.0), -math.inf, inside)
        inside = self.switch(self.compare("ult", x, 0.0), math.nan, inside)
        return self.switch(self.compare("oeq", x, math.inf), math.inf, inside)

    def log1p(self, x: Operand) -> str:
        rounded = self._binary("fadd", x, 1.0)
        error = self.div(self.sub(self.sub(rounded, 1.0), x), rounded)
        return self.sub(self.log(rounded), self.switch(self.compare("ord", error, 0.0), error, 0.0))

    def softplus(self, x: Operand) -> str:
        small = self.exp(self.mul(self.call("fabs", x), -1.0))
        return self.add(self.at_least(x, 0.0), self.log1p(small))

    def sigmoid(self, x: Operand) -> str:
        small = self.exp(self.mul(self.call("fabs", x), -1.0))  # which softplus may have computed
        result = self.div(
            self.switch(self.compare("ogt", x, 0.0), 1.0, small), self.add(small, 1.0)
        )
        # The check at run time uses the expit of SciPy, which is 0 once exp(−x) overflows.
        return self.switch(self.compare("olt", x, -_LOG_LARGEST), 0.0, result)

    def log1mexp(self, x: Operand) -> str:
        """log(1 − eˣ). Each form loses all of its digits on the other's side."""
        near_zero = self.log(self.mul(self.special(x, name="expm1"), -1.0))
        far_below = self.log1p(self.mul(self.exp(x), -1.0))
        return self.switch(self.compare("olt", x, -math.log(2)), far_below, near_zero)

    def activation_tanh(self, x: Operand) -> str:
        """tanh x within 10⁻¹⁵. That suits a hidden unit, but leaves a tiny result no digits."""
        return self.sub(self.mul(2.0, self.sigmoid(self.mul(2.0, x))), 1.0)

    def tanh(self, x: Operand) -> str:
        series = self.mul(x, self._polynomial(self.mul(x, x), [1, -1 / 3, 2 / 15, -17 / 315]))
        small = self.compare("olt", self.call("fabs", x), 0.02)
        return self.switch(small, series, self.activation_tanh(x))

    def _chebyshev(self, t: str, coefficients: Sequence[float]) -> str:
        """By Clenshaw's recurrence."""
        twice, last, before = self.mul(t, 2.0), self.named(0.0), self.named(0.0)
        for coefficient in reversed(coefficients[1:]):
            last, before = self.add(self.mul(twice, last), self.sub(coefficient, before)), last
        return self.add(self.mul(t, last), self.sub(coefficients[0], before))

    def _erfcx_of_size(self, x: Operand) -> str:
        size = self.call("fabs", x)
        t = self.sub(1.0, self.div(2 * PIVOT, self.add(size, PIVOT)))
        return self.div(self._chebyshev(t, erfcx_series()), self.add(self.mul(size, 2.0), 1.0))

    def erfcx(self, x: Operand) -> str:
        own = self._erfcx_of_size(x)
        mirrored = self.sub(self.mul(self.exp(self.mul(x, x)), 2.0), own)
        return self.switch(self.compare("olt", x, 0.0), mirrored, own)

    def erfc(self, x: Operand) -> str:
        own = self.mul(self._erfcx_of_size(x), self.exp(self.mul(x, x, -1.0)))
        return self.switch(self.compare("olt", x, 0.0), self.sub(2.0, own), own)

    def erfcinv(self, y: Operand) -> str:
        """Within 10⁻¹², which suits a quantile but leaves a tiny result no digits."""
        is_upper = self.compare("ogt", y, 1.0)
        tail = self.switch(is_upper, self.sub(2.0, y), y)
        root = self.call("sqrt", self.sub(math.log(2), self.log(tail)))
        low, high = LOG_ROOTS
        t = self.mul(self.sub(self.log(root), (low + high) / 2), 2 / (high - low))
        size = self.mul(root, self._chebyshev(self.at_most(t, 1.0), erfcinv_series()))
        return self.switch(is_upper, self.mul(size, -1.0), size)

    @_in_doubles
    def special(self, *operands: Operand, name: str) -> str:
        """A function of `scipy.special`, one lane at a time."""
        code, routine = self.code, self.code.routine(partial(scipy_address, name))
        lanes = ([code.lane(self.named(x), i) for x in operands] for i in range(code.width))
        calls = (", ".join(f"double {x}" for x in lane) for lane in lanes)
        return code.from_lanes([code.fresh(f"call double {routine}({x}, i32 0)") for x in calls])


def operation(
    m: Arithmetic, op: ScalarOp, dtypes: Sequence[str], *, shipped: bool
) -> tuple[Callable[..., str], int] | None:
    """The method for a scalar `op` that gives `dtypes[-1]`, and its cost; or None.

    A `shipped` model is known to lose nothing by some quicker forms: of tanh, of the error
    functions and of a sum.
    """
    name = type(op).__name__
    cheap: dict[str, Callable[..., str]] = {
        **{"Add": m.add, "Sub": m.sub, "Mul": m.mul, "Switch": m.switch, "Pow": m.power},
        **{"Maximum": m.maximum, "Minimum": m.minimum, "Clip": m.clip, "Sign": m.sign},
        "Identity": m.named,
        **{key: partial(m.compare, how) for key, how in _COMPARISONS.items()},
        **{key: partial(m.call, key.lower()) for key in ("Floor", "Ceil", "Trunc")},
        "Abs": partial(m.call, "fabs"),
        "Neg": lambda x: m.mul(x, -1.0),
        "Sqr": lambda x: m.mul(x, x),
        "IsNan": lambda x: m.compare("uno", x, 0.0),
        "IsInf": lambda x: m.compare("oeq", m.call("fabs", x), math.inf),
        "Cast": m.named if "float" in dtypes[-1] else partial(m.call, "trunc"),
    }
    if not shipped:
        cheap |= {"Add": partial(m.unfused, "fadd"), "Sub": partial(m.unfused, "fsub")}
    if dtypes[-1] == "bool":
        cheap |= {key: partial(m.logical, key.lower()) for key in ("AND", "OR", "XOR")}
        cheap |= {"Invert": lambda x: m.logical("xor", x, 1.0), "Add": cheap["OR"]}
        cheap["Cast"] = lambda x: m.compare("une", x, 0.0)
    dear: dict[str, Callable[..., str]] = {
        **{"Exp": m.exp, "Log": m.log, "Log1p": m.log1p, "Softplus": m.softplus},
        **{"Sigmoid": m.sigmoid, "TrueDiv": m.div, "Sqrt": partial(m.call, "sqrt")},
        "Reciprocal": partial(m.div, 1.0),
        "Tanh": m.activation_tanh if shipped else m.tanh,
        "Log1mexp": m.log1mexp,
        **{key: partial(m.call, key.lower()) for key in ("Sin", "Cos")},
    }
    if shipped:
        dear |= {"Erfc": m.erfc, "Erfcx": m.erfcx, "Erfcinv": m.erfcinv}
    if name == "Cast" and dtypes[0] == "float64" and dtypes[-1] in ("float16", "float32"):
        return None  # it rounds, and all of our numbers are doubles
    if name in cheap or name in dear:
        return (cheap[name], 1) if name in cheap else (dear[name], DEAR)
    function = (getattr(op, "nfunc_spec", None) or ("",))[0].removeprefix("scipy.special.")
    return (partial(m.special, name=function), DEAR) if scipy_address(function) else None


def reduction(
    m: Arithmetic, op: ScalarOp, dtype: str
) -> tuple[Callable[[Operand, Operand], str], float] | None:
    """The method that reduces an array to a `dtype` by a scalar `op`, and its start; or None."""
    known: dict[str, tuple[Callable[[Operand, Operand], str], float]] = {
        "Mul": (m.mul, 1.0),
        "Maximum": (m.maximum, -math.inf),
        "Minimum": (m.minimum, math.inf),
    }
    if dtype == "bool":
        known |= {"AND": (partial(m.logical, "and"), 1.0), "OR": (partial(m.logical, "or"), 0.0)}
    else:
        known["Add"] = m.add, 0.0
    return known.get(type(op).__name__)


def scipy_address(name: str) -> int:
    """Where `scipy.special`'s C interface has that function of doubles; or 0."""
    for capsule in (cython_special.__pyx_capi__.get(f"{fused}{name}") for fused in ["", *_FUSED]):
        signature = _capsule_name(capsule) if capsule else b""
        if re.fullmatch(rb"double \((double, )+int __pyx_skip_dispatch\)", signature):
            return _capsule_pointer(capsule, signature)
    return 0


_FUSED = [f"__pyx_fuse_{number}" for number in range(3)]
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
