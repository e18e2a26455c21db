"""Prove from a graph that its terms have one value for each row, which depends on that row alone.

Only then is a sum over blocks of rows the sum over all of them. Each variable that reads the rows
gets a `Role`. An operation that is not known to keep the rows apart ends the proof, which costs
speed on a tall table and nothing else.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import All, Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from bayesmlp.inference.backend.lowering import inlined


class Kind(Enum):
    ROWS = auto()  # along `axis`, element i depends on row i alone
    CHECKED = auto()  # the same, but all are −∞ if a parameter of any row is out of range
    POSITIONS = auto()  # 0, 1, 2... along `axis`, which may only pick each row's own element
    SHAPE = auto()  # a vector of lengths, of which number `axis` counts the rows
    COUNT = auto()  # the number of rows, which may only give another array its length
    EVERY_ROW = auto()  # whether something holds in all rows, which may only be checked


class Role(NamedTuple):
    kind: Kind
    axis: int = 0


type Roles = list[Role | None]  # None is for a variable that does not read the rows


class _UnprovenError(Exception):
    pass


def rows_are_independent(
    by_row: Sequence[Variable], others: Sequence[Variable], row_data: Iterable[Variable]
) -> bool:
    """Whether the terms `by_row` keep the rows of `row_data` apart, and the `others` read none."""
    known: dict[Variable, Role | None] = dict.fromkeys(row_data, Role(Kind.ROWS))
    try:
        return not any(_roles(others, known)) and all(
            role and role.kind in (Kind.ROWS, Kind.CHECKED) for role in _roles(by_row, known)
        )
    except _UnprovenError:
        return False


def _roles(outputs: Sequence[Variable], known: dict[Variable, Role | None]) -> Roles:
    for node in list(toposort(outputs, blockers=known)):
        roles = [known.get(variable) for variable in node.inputs]
        found: Roles
        if not any(roles):
            found = [None] * node.nout
        elif isinstance(node.op, OpFromGraph):
            found = _roles(inlined(node), known)
        elif isinstance(node.op, Blockwise) and not node.op.batch_ndim(node):
            found = _roles(node.op.core_op.make_node(*node.inputs).outputs, known)
        else:
            _require(node.nout == 1)
            found = [_role(node, roles)]
        known.update(zip(node.outputs, found, strict=True))
    return [known.get(variable) for variable in outputs]


def _require(condition: object) -> None:
    if not condition:
        raise _UnprovenError


def _role(node: Apply, roles: Roles) -> Role | None:
    op, first = node.op, roles[0]
    kinds = {role.kind for role in roles if role}
    if isinstance(op, CheckAndRaise):
        if not any(roles[1:]):
            return first
        _require(set(roles[1:]) <= {None, Role(Kind.EVERY_ROW)})
        if not getattr(op, "can_be_replaced_by_ninf", False):
            return first  # it raises, in one block or another
        _require(first and first.kind in (Kind.ROWS, Kind.CHECKED))
        return first and first._replace(kind=Kind.CHECKED)
    if isinstance(op, TypeCastingOp | basic.ScalarFromTensor | basic.TensorFromScalar):
        return first
    if kinds == {Kind.EVERY_ROW}:
        _require(isinstance(op, All | basic.MakeVector) or _scalar_name(op) == "AND")
        return Role(Kind.EVERY_ROW)
    if isinstance(op, Elemwise):
        return _of_elemwise(node, roles)
    if isinstance(op, basic.Alloc):
        return _of_alloc(node, roles)
    if isinstance(op, basic.ARange):
        start, _, step = map(_constant, node.inputs)
        _require(roles == [None, Role(Kind.COUNT), None] and (start, step) == (0, 1))
        return Role(Kind.POSITIONS)
    if isinstance(op, subtensor.AdvancedSubtensor):
        return _of_picking(node, roles)
    if isinstance(op, basic.Join):
        _require(first and first.kind is Kind.ROWS and set(roles) == {first})
        _require(first and first.axis != op.axis % node.outputs[0].ndim)
        return first
    if isinstance(op, Dot):  # the rows must be on the outer side of one factor
        _require(roles in ([Role(Kind.ROWS, 0), None], [None, Role(Kind.ROWS, 1)]))
        return first or roles[1]
    if first is None or any(roles[1:]):
        raise _UnprovenError
    return _of_one_array(node, first)


def _of_one_array(node: Apply, role: Role) -> Role | None:
    op, (kind, axis) = node.op, role
    if isinstance(op, subtensor.Subtensor):
        parts = subtensor.unflatten_index_variables(node.inputs[1:], op.idx_list)
        if kind is Kind.SHAPE:
            return _of_lengths(parts[0], node.inputs[0].type.shape[0], axis)
        _require(kind is Kind.ROWS and parts[axis : axis + 1] in ((), (slice(None),)))
        return Role(kind, axis - sum(not isinstance(part, slice) for part in parts[:axis]))
    _require(kind in (Kind.ROWS, Kind.CHECKED, Kind.POSITIONS))
    if isinstance(op, Shape):
        return Role(Kind.SHAPE, axis)
    if isinstance(op, Shape_i):
        return Role(Kind.COUNT) if op.i == axis else None
    if isinstance(op, SpecifyShape):
        _require(_constant(node.inputs[1 + axis]) is None and node.inputs[1 + axis].owner is None)
        return role
    if isinstance(op, Reshape):  # only to give a vector more axes of length 1
        shape = node.inputs[1]
        _require(node.inputs[0].ndim == 1 and isinstance(shape, Constant))
        _require(sorted(shape.data) == [-1] + [1] * (op.ndim - 1))
        return Role(kind, list(shape.data).index(-1))
    if isinstance(op, DimShuffle):
        _require(axis in op.new_order)
        return Role(kind, op.new_order.index(axis))
    _require(isinstance(op, CAReduce))
    _require(kind is Kind.ROWS or (kind is Kind.CHECKED and isinstance(op, Sum)))
    if op.axis is None or axis in op.axis:
        _require(isinstance(op, All))
        return Role(Kind.EVERY_ROW)
    return Role(kind, axis - sum(reduced < axis for reduced in op.axis))


def _of_lengths(part: Variable | slice, count: int, axis: int) -> Role | None:
    """The role of shape[part], where number `axis` of the `count` lengths counts the rows."""
    if not isinstance(part, slice):
        _require(_constant(part) is not None)
        return Role(Kind.COUNT) if range(count)[int(part.data)] == axis else None
    ends = (part.start, part.stop, part.step)
    _require(all(end is None or _constant(end) is not None for end in ends))
    kept = range(count)[slice(*map(_constant, ends))]
    return Role(Kind.SHAPE, kept.index(axis)) if axis in kept else None


def _of_elemwise(node: Apply, roles: Roles) -> Role:
    kinds, axes = ({role[i] for role in roles if role} for i in range(2))
    _require(kinds <= {Kind.ROWS, Kind.CHECKED} and len(axes) == 1)
    role = next(role for role in roles if role)
    _require_repeated(node.inputs, roles, role.axis)
    if Kind.CHECKED not in kinds:
        return role
    # Through these alone, a block that fails its check still spoils the sum of all blocks.
    _require(_scalar_name(node.op) in ("Add", "Sub", "Mul"))
    return Role(Kind.CHECKED, role.axis)


def _of_alloc(node: Apply, roles: Roles) -> Role:
    own, *lengths = roles
    _require([role for role in lengths if role] == [Role(Kind.COUNT)])
    axis, value = lengths.index(Role(Kind.COUNT)), node.inputs[0]
    inner = axis - (len(lengths) - value.ndim)
    if own:
        _require(own in (Role(Kind.ROWS, inner), Role(Kind.CHECKED, inner)))
        return Role(own.kind, axis)
    if inner >= 0:
        _require_repeated([value], [None], inner)
    return Role(Kind.ROWS, axis)


def _of_picking(node: Apply, roles: Roles) -> Role:
    """X[:, columns], effects[groups], or p[arange(n), classes]."""
    own, *of_indices = roles
    indices = node.inputs[1:]
    parts = subtensor.unflatten_index_variables(indices, node.op.idx_list)
    _require(all(index.dtype != "bool" for index in indices))
    if own == Role(Kind.ROWS) and not any(of_indices):
        # Index arrays that stand apart would put their axis before the rows.
        _require(len(parts) == 2 and parts[0] == slice(None))
        return Role(Kind.ROWS)
    _require(not any(isinstance(part, slice) for part in parts))
    _require(len({index.ndim for index in indices}) == 1)
    if own:
        _require(own == Role(Kind.ROWS) and of_indices[0] == Role(Kind.POSITIONS))
    _require(set(of_indices[1:] if own else of_indices) <= {None, Role(Kind.ROWS)})
    _require_repeated(indices, of_indices, 0)
    return Role(Kind.ROWS)


def _require_repeated(variables: Sequence[Variable], roles: Roles, axis: int) -> None:
    """What does not come from the rows must be the same for all of them."""
    pairs = zip(variables, roles, strict=True)
    _require(all(role or variable.type.shape[axis] == 1 for variable, role in pairs))


def _scalar_name(op: object) -> str:
    return type(op.scalar_op).__name__ if isinstance(op, Elemwise) else ""


def _constant(variable: Variable | None) -> int | None:
    known = isinstance(variable, Constant) and variable.data is not None
    return variable.data.item() if variable is not None and known else None
