"""Write a function in LLVM's text form, and turn that into machine code."""

import ctypes
import re
import struct
import threading
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary, finalize

import numpy as np
from llvmlite import binding


class Precision(NamedTuple):
    """A kind of number by its names in LLVM and NumPy, and how many of them fill a vector."""

    name: str
    dtype: str
    lanes: int


DOUBLE, SINGLE = Precision("double", "float64", 8), Precision("float", "float32", 16)
_ALWAYS_DOUBLE = ("%q", "%out")
CACHE_LINE = 64  # in bytes
_DEPTH = 12  # of nested loops, and so of an array's axes

type Index = np.ndarray
"""A position along one axis: a constant, a multiple of the lane, and one of each loop's counter."""

ZERO = np.zeros(2 + _DEPTH, dtype=np.int64)
ONE, LANE, *_COUNTERS = np.eye(2 + _DEPTH, dtype=np.int64)

_ENTRY = """
define void @run(ptr %q, ptr %values, ptr %work, ptr %out, i64 %count) {{
start:
  br label %again
again:
  %i = phi i64 [0, %start], [%next, %again]
  %from = getelementptr [{inputs} x double], ptr %q, i64 %i
  %to = getelementptr [{outputs} x double], ptr %out, i64 %i
  call void @once(ptr %from, ptr %values, ptr %work, ptr %to)
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %again, label %done
done:
  ret void
}}
define internal void @once(ptr %q, ptr %values, ptr %work, ptr %out) noinline {{
"""


class UnsupportedError(Exception):
    """Our compiler cannot do this exactly. The message follows the words "bayesmlp's compiler"."""


class Code:
    """A function that is being written. Every value in it is a vector of `width` numbers.

    Its argument and its result are doubles. All else has its `precision`.
    """

    def __init__(self, precision: Precision = DOUBLE) -> None:
        self.width, self.precision = 1, precision
        self.routines: list[Callable[[], int]] = []
        self.truths: dict[str, str] = {}
        self._lines: list[str] = []
        self._locals: list[str] = []
        self._declared: dict[str, None] = {}
        self._counters: list[str] = []
        self._known: ChainMap[str, str] = ChainMap()

    def vector(self, of: str | None = None) -> str:
        return f"<{self.width} x {of or self.precision.name}>"

    @contextmanager
    def in_doubles(self) -> Iterator[None]:
        """Write some instructions in double precision, whatever that of the rest."""
        own, self.precision = self.precision, DOUBLE
        yield
        self.precision = own

    def widened(self, vector: str) -> str:
        """A vector of this precision as one of doubles."""
        if self.precision == DOUBLE:
            return vector
        return self.value(f"fpext {self.vector()} {vector} to {self.vector('double')}")

    def narrowed(self, vector: str) -> str:
        """A vector of doubles as one of this precision."""
        if self.precision == DOUBLE:
            return vector
        return self.value(f"fptrunc {self.vector('double')} {vector} to {self.vector()}")

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def fresh(self, expression: str) -> str:
        """The name of a result that is computed here."""
        name = f"%v{len(self._lines)}"
        self.do(f"{name} = {expression}")
        return name

    def value(self, expression: str) -> str:
        """The name of a result that depends only on its operands, and so is computed once."""
        if expression not in self._known:
            self._known[expression] = self.fresh(expression)
        return self._known[expression]

    def constant(self, number: float) -> str:
        rounded = float(np.array(number, self.precision.dtype))
        return self.repeated(f"{self.precision.name} 0x{struct.pack('>d', rounded).hex()}")

    def repeated(self, literal: str) -> str:
        return f"<{', '.join([literal] * self.width)}>"

    def intrinsic(self, name: str, *operands: str) -> str:
        bits = np.finfo(self.precision.dtype).bits
        kind, function = self.vector(), f"@llvm.{name}.v{self.width}f{bits}"
        self._declared[f"declare {kind} {function}({', '.join([kind] * len(operands))})"] = None
        return self.value(f"call {kind} {function}({', '.join(f'{kind} {x}' for x in operands)})")

    def routine(self, address: Callable[[], int]) -> str:
        """The name of outside code, whose address is looked up in the process that runs it."""
        self.routines.append(address)
        return f"@routine{len(self.routines) - 1}."

    def local(self, kind: str, start: str) -> str:
        """The address of a variable, which is set to `start` here."""
        name = f"%local{len(self._locals)}"
        self._locals.append(f"{name} = alloca {kind}")
        self.do(f"store {kind} {start}, ptr {name}")
        return name

    def read(self, local: str) -> str:
        """The present value of a `local` vector."""
        return self.fresh(f"load {self.vector()}, ptr {local}")

    def lane(self, vector: str, lane: int) -> str:
        return self.value(f"extractelement {self.vector()} {vector}, i32 {lane}")

    def from_lanes(self, numbers: Sequence[str]) -> str:
        vector, kind, of = "undef", self.vector(), self.precision.name
        for lane, number in enumerate(numbers):
            vector = self.value(f"insertelement {kind} {vector}, {of} {number}, i32 {lane}")
        return vector

    def pointer(self, base: str, at: Index, lane: int = 0) -> str:
        for counter, step in zip(self._counters, at[2:].tolist(), strict=False):
            if step:
                base = self.moved(base, self._times(counter, step))
        return self.moved(base, at[0] + lane * at[1])

    def moved(self, pointer: str, count: str | int) -> str:
        """The pointer that lies `count` numbers further on."""
        return self.value(f"getelementptr {self.precision.name}, ptr {pointer}, i64 {count}")

    def _times(self, counter: str, step: int) -> str:
        return self.value(f"mul i64 {counter}, {step}")

    def load(self, base: str, at: Index, *, again: bool = False) -> str:
        """With `again`, the memory may have been written to since it was last read."""
        if base in _ALWAYS_DOUBLE and self.precision != DOUBLE:
            with self.in_doubles():
                vector = self.load(base, at, again=again)
            return self.narrowed(vector)
        read, kind, of = self.fresh if again else self.value, self.vector(), self.precision.name
        if at[1] == 1 or self.width == 1:
            return read(f"load {kind}, ptr {self.pointer(base, at)}, align 4")
        lanes = range(self.width if at[1] else 1)
        vector = self.from_lanes(
            [read(f"load {of}, ptr {self.pointer(base, at, i)}") for i in lanes]
        )
        if at[1]:
            return vector
        return self.value(
            f"shufflevector {kind} {vector}, {kind} undef, {self.vector('i32')} zeroinitializer"
        )

    def store(self, base: str, at: Index, vector: str) -> None:
        if base in _ALWAYS_DOUBLE and self.precision != DOUBLE:
            vector = self.widened(vector)
            with self.in_doubles():
                self.store(base, at, vector)
        elif at[1] == 1 or self.width == 1:
            self.do(f"store {self.vector()} {vector}, ptr {self.pointer(base, at)}, align 4")
        else:
            for i in range(self.width):
                number = f"{self.precision.name} {self.lane(vector, i)}"
                self.do(f"store {number}, ptr {self.pointer(base, at, i)}")

    def counting(self, end: Index) -> Iterator[Index]:
        """Write a loop from 0 up to `end`, which may depend on the outer loops' counters."""
        bound = str(end[0])
        for counter, step in zip(self._counters, end[2:].tolist(), strict=False):
            bound = self.value(f"add i64 {bound}, {self._times(counter, step)}") if step else bound
        slot, label = self.local("i64", "0"), f"loop{len(self._lines)}"
        any_ = self.fresh(f"icmp sgt i64 {bound}, 0") if end[2:].any() else "true"
        self.do(f"br i1 {any_}, label %{label}, label %{label}end\n{label}:")
        self._counters.append(self.fresh(f"load i64, ptr {slot}"))
        self._known = self._known.new_child()
        yield _COUNTERS[len(self._counters) - 1]
        self._known = self._known.parents
        following = self.fresh(f"add i64 {self._counters.pop()}, 1")
        self.do(f"store i64 {following}, ptr {slot}")
        more = self.fresh(f"icmp slt i64 {following}, {bound}")
        self.do(f"br i1 {more}, label %{label}, label %{label}end\n{label}end:")

    def spans(self, length: int, step: int) -> Iterator[tuple[Index, int]]:
        """Cover `length` in a loop of whole steps and then a remainder: (start, size) of each."""
        whole, rest = divmod(length, step)
        if whole > 1:
            yield from ((step * counter, step) for counter in self.counting(whole * ONE))
        elif whole:
            yield ZERO, step
        if rest:
            yield whole * step * ONE, rest

    def finish(self, inputs: int, outputs: int) -> "Machine":
        start = _ENTRY.format(inputs=inputs, outputs=outputs)
        lines = [*self._declared, start, *self._locals, *self._lines, "ret void\n}"]
        return Machine("\n".join(lines), self.routines)


class Machine:
    """`run(q, values, work, out, count)`, for `count` rows of q. It is pickled as its text."""

    def __init__(self, text: str, routines: list[Callable[[], int]]) -> None:
        self.text, self.routines = text, routines

    def __reduce__(self) -> tuple:
        return Machine, (self.text, self.routines)

    @cached_property
    def _linked(self) -> "_Linked":
        text = self.text
        for number, address in enumerate(self.routines):
            text = text.replace(f"@routine{number}.", f"inttoptr (i64 {address()} to ptr)")
        with _lock:
            linked = _in_use[text] = _in_use.get(text) or _Linked(text)
        return linked

    def link(self) -> int:
        """The address of `run`, which is compiled at the first call in each process."""
        return self._linked.address

    def __call__(
        self, q: np.ndarray, values: np.ndarray, work: np.ndarray, out: np.ndarray, count: int
    ) -> None:
        """Python's lock is released meanwhile, so threads can share the work."""
        RUN(self.link())(*(array.ctypes.data for array in (q, values, work, out)), count)


RUN = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_int64)
_lock = threading.RLock()
# Where the processor has no instruction for one of these, LLVM calls the C library's function.
_LIBRARY_CALLS = re.compile(r"@llvm\.(sin|cos|pow|floor|ceil|trunc|rint)\.")


class _Linked:
    """Machine code in this process's memory, which is freed with the last `Machine` to use it."""

    def __init__(self, text: str) -> None:
        try:
            binding.initialize_native_target()
            binding.initialize_native_asmprinter()
            binding.check_jit_execution()
            target = binding.Target.from_default_triple().create_target_machine(
                binding.get_host_cpu_name(), host_features(), opt=1, jit=True
            )
        except (OSError, RuntimeError) as error:
            raise UnsupportedError(f"cannot run its code on this platform ({error})") from error
        # LLVM's global context would keep every constant and type for good.
        context = binding.create_context()
        module = binding.parse_assembly(text, context)
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()  # locals become registers
        passes.add_simplify_cfg_pass()
        passes.run(module, binding.create_pass_builder(target, binding.PipelineTuningOptions(0)))
        self.engine = engine = binding.create_mcjit_compiler(module, target)
        finalize(self, _free, engine, context).atexit = False
        for name in sorted(set(_LIBRARY_CALLS.findall(text))):
            if not binding.address_of_symbol(name):  # linking would end the whole process
                raise UnsupportedError(f"cannot link the function {name} on this platform")
        engine.finalize_object()
        self.address: int = engine.get_function_address("run")


def _free(engine: binding.ExecutionEngine, context: binding.ContextRef) -> None:
    """In this order, since the engine's module lives in the context."""
    engine.close()
    context.close()


# Each chain's thread unpickles its own `Machine`, and finds the code here.
_in_use: WeakValueDictionary[str, _Linked] = WeakValueDictionary()


@cache
def host_features() -> str:
    """This processor's extensions, such as "+avx2,-avx512f"; or none, if LLVM cannot tell."""
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:
        return ""


def aligned(size: int, dtype: str = "float64") -> np.ndarray:
    """Zeros that start on a cache line, as a whole vector's load prefers."""
    spare = np.zeros(size + CACHE_LINE, dtype)
    return spare[-spare.ctypes.data % CACHE_LINE // spare.itemsize :][:size]
