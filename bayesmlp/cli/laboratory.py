"""The commands that answer a laboratory's questions."""

from argparse import Namespace
from collections.abc import Hashable
from typing import TYPE_CHECKING

import bayesmlp
from bayesmlp.cli.console import print_table, say, show
from bayesmlp.cli.inputs import named, read_new_rows
from bayesmlp.labels import counted
from bayesmlp.outputs import OutputKind, check_output
from bayesmlp.tables.writing import check_table_path, write_table

if TYPE_CHECKING:
    from bayesmlp.estimators.base import BayesianMLP


def dose_for(arguments: Namespace) -> None:
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    if arguments.table:
        rows = read_new_rows(arguments.table, model, arguments)
        say(rows.notes)
        X, by = rows.X, rows.by
    else:
        X, by = None, _columns(model, arguments.by) or []
    table = model.dose_for(
        named(model.encoder_.input_names_, arguments.column),
        arguments.response,
        by=by or None,
        compare=arguments.compare,
        replicates=arguments.replicates,
        limits=arguments.limits,
        X=X,
        prob=arguments.prob,
    )
    show(model, table, f"The {table.attrs['meaning']}", arguments.prob)


def optimum(arguments: Namespace) -> None:
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    table = model.optimum(**_choices(model, arguments), prob=arguments.prob)
    show(model, table, f"The {table.attrs['meaning']}", arguments.prob)


def suggest(arguments: Namespace) -> None:
    if arguments.out:
        check_table_path(arguments.out)
        # A table with the same columns may be the user's own record of runs.
        check_output(arguments.out, OutputKind("empty", lambda _: False), arguments.overwrite)
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    table = model.suggest(arguments.n, **_choices(model, arguments))
    if not arguments.out:
        print_table(table)
        return
    notes = write_table(table, arguments.out, arguments.overwrite)
    title = f"These are the {table.attrs['meaning']}."
    say([title, *notes, f"Wrote {counted(len(table), 'run')} to {arguments.out}."])


def interactions(arguments: Namespace) -> None:
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    table = model.interactions(_columns(model, arguments.columns), arguments.prob)
    show(model, table, f"The {table.attrs['meaning']}", arguments.prob)
    ends = (f"{name} from {low} to {high}" for name, (low, high) in table.attrs["values"].items())
    say([f"The columns go: {'; '.join(ends)}."])


def _columns(model: "BayesianMLP", given: list[str] | None) -> list[Hashable] | None:
    return [named(model.encoder_.input_names_, name) for name in given] if given else None


def _choices(model: "BayesianMLP", arguments: Namespace) -> dict:
    """The arguments that `optimum` and `suggest` share. A category's levels stay text."""
    encoder, limits = model.encoder_, {}
    for name, text in arguments.limits or []:
        column, cells = named(encoder.input_names_, name), text.split(",")
        if encoder.kinds_[encoder.place(column)] == "category":
            limits[column] = [cell.strip() for cell in cells]
            continue
        try:
            limits[column] = list(map(float, cells))
        except ValueError:
            raise ValueError(f"--limits needs numbers for {name}, such as {name}=0,10.") from None
    fixed = {named(encoder.input_names_, name): value for name, value in arguments.fixed or []}
    columns = _columns(model, arguments.columns)
    return {"columns": columns, "goal": arguments.goal, "limits": limits, "fixed": fixed}
