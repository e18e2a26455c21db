"""One function for each command. Each checks its paths before PyMC is imported."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import bayesmlp
from bayesmlp.cli.arguments import ESTIMATOR_OPTIONS, build_parser
from bayesmlp.cli.console import complain, print_exactly, print_table, say, show, shows_progress
from bayesmlp.cli.inputs import Input, blaming, named, read_new_rows, read_training_rows
from bayesmlp.features import TableEncoder
from bayesmlp.labels import counted
from bayesmlp.outputs import MODEL, REPORT, OutputKind, check_output
from bayesmlp.tables.replacing import table_kind
from bayesmlp.tables.writing import check_table_path, write_table

if TYPE_CHECKING:
    from bayesmlp.estimators.base import BayesianMLP


def fit(arguments: Namespace) -> None:
    _check_output(arguments, MODEL, arguments.table, arguments.model_file)
    rows = _training_rows(arguments)
    options = _estimator_options(arguments)
    model = _estimator(rows, **options, n_jobs=arguments.jobs, random_state=arguments.seed)
    model.fit(rows.X, rows.y, rows.weights)
    model.save(arguments.out, arguments.overwrite)
    if not shows_progress():  # On a terminal, the estimator has printed these itself.
        say(model.notes_)
        if model.convergence_.converged or model.convergence_.approximate:  # Or it has warned.
            say([model.convergence_])
    say([f"Saved the model to {arguments.out}. It holds the training rows: share it with care."])


def predict(arguments: Namespace) -> None:
    if arguments.out:
        check_table_path(arguments.out)
        kind = table_kind(["prediction", "lower", "upper"])
        _check_output(arguments, kind, arguments.table, arguments.model, arguments.model_file)
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    rows = read_new_rows(arguments.table, model, arguments)
    with blaming(arguments.table):
        table = rows.family.columns.predictions(model, rows.X, arguments.prob)
        if arguments.times:
            table = _with_risks(table, model, rows.X, arguments)
        if arguments.explain:
            table = _with_shares(table, model.explain(rows.X))
    if arguments.out:
        notes = write_table(table, arguments.out, arguments.overwrite)
        say([*rows.notes, *notes, f"Wrote {counted(len(table), 'row')} to {arguments.out}."])
        return
    for note in rows.notes:
        complain(note)
    print_table(table)


def _with_risks(
    table: pd.DataFrame, model: "BayesianMLP", X: pd.DataFrame, arguments: Namespace
) -> pd.DataFrame:
    """The predictions, then the incidence by each of --times, with its interval."""
    if not hasattr(model, "predict_incidence"):
        raise ValueError("--times is for survival. Leave it out.")
    found = model.predict_incidence(X, arguments.times, arguments.prob or 0.9)
    names = [f"incidence_{t:g}{end}" for t in arguments.times for end in ("", "_lower", "_upper")]
    risks = pd.DataFrame(found.to_numpy().reshape(len(X), -1), table.index, names)
    return pd.concat([table, risks], axis=1)


def _with_shares(table: pd.DataFrame, explained: pd.DataFrame) -> pd.DataFrame:
    """The predictions, then the baseline and each column's share, for each output."""
    baseline, columns = explained.attrs["baseline"], explained.index.unique("column")
    several = isinstance(baseline, dict)
    added = {}
    for output, value in (baseline if several else {None: baseline}).items():
        means, prefix = (explained[output], f"{output}_") if several else (explained, "")
        shares = means["mean"].to_numpy().reshape(len(table), -1).T
        added[f"{prefix}baseline"] = value
        added |= {
            f"{prefix}share_{name}": share for name, share in zip(columns, shares, strict=True)
        }
    return pd.concat([table, pd.DataFrame(added, table.index)], axis=1)


def effect(arguments: Namespace) -> None:
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    names, X, weights = model.encoder_.input_names_, None, None
    if arguments.table:
        weighting = [arguments.sample_weight] if arguments.sample_weight else []
        further = {"by": [*weighting, *(arguments.by or [])]}
        rows = read_new_rows(arguments.table, model, Namespace(**vars(arguments) | further))
        say(rows.notes)
        X, by = rows.X, rows.by[len(weighting) :]
        weights = X[rows.by[0]] if weighting else None
    elif arguments.sample_weight:
        raise ValueError("--sample-weight names a column of --table. Give that too.")
    else:
        by = [named(names, name) for name in arguments.by or []]
    values = arguments.values and [value.strip() for value in arguments.values.split(",")]
    table = model.effect(
        named(names, arguments.column),
        values,
        by=by or None,
        X=X,
        sample_weight=weights,
        prob=arguments.prob,
        compare=arguments.compare,
        scale=arguments.scale,
        time=arguments.time,
    )
    show(model, table, f"The {table.attrs['meaning']}", arguments.prob)


def coefficients(arguments: Namespace) -> None:
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    table = model.coefficients(arguments.prob)
    show(model, table, f"The {table.attrs['meaning']}", arguments.prob)


def variance_components(arguments: Namespace) -> None:
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    table = model.variance_components(arguments.prob)
    show(model, table, f"The {table.attrs['meaning']}", arguments.prob)


def importance(arguments: Namespace) -> None:
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    table = model.importance(arguments.prob)
    if "meaning" in table.attrs:
        say(["No column stands out."])
        return
    leading = table.head(arguments.top)
    title = f"How much {len(leading)} of the {len(table):,} columns move the prediction"
    show(model, leading, title, arguments.prob)


def signals(arguments: Namespace) -> None:
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    if (table := model.signals(arguments.prob)).empty:
        say(["No column stands out."])
        return
    title = f"Each signal's columns, and if one holds it the {table.attrs['meaning']}"
    show(model, table, title, arguments.prob)


def validate(arguments: Namespace) -> None:
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    rows = read_new_rows(arguments.table, model, arguments, targets=True)
    say(rows.notes)
    with blaming(arguments.table):
        table = model.validate(
            rows.X,
            rows.y,
            by=rows.by,
            time=arguments.time,
            prob=arguments.prob,
            positive=arguments.positive,
        )
    show(model, table, f"Scores {table.attrs['meaning']}", arguments.prob)


def continue_(arguments: Namespace) -> None:
    if arguments.out:
        _check_output(arguments, MODEL, arguments.model_file)
    out = check_output(arguments.out or arguments.model)
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    model.set_params(n_jobs=arguments.jobs, progressbar=shows_progress()).sample_more()
    model.save(out, arguments.overwrite)
    if model.convergence_.converged and not shows_progress():
        say([model.convergence_])
    say([f"Saved the model to {out}."])


def evaluate(arguments: Namespace) -> None:
    checkpoint = arguments.checkpoint
    if arguments.out:
        _check_output(arguments, REPORT, arguments.table, *(arguments.model_file or []))
        checkpoint = checkpoint or Path(arguments.out).expanduser().with_suffix(".folds")
    rows = _training_rows(arguments)
    options = _estimator_options(arguments)
    priors, files = options.pop("prior", []), options.pop("model_file", [])
    by_name = len({Path(file).name for file in files}) == len(files)
    candidates = {f"bnn {prior}": {"prior": prior} for prior in priors}
    candidates |= {Path(file).name if by_name else file: {"model_file": file} for file in files}
    result = bayesmlp.evaluate(
        {
            name: _estimator(rows, **options, **own)
            for name, own in (candidates or {"bnn": {}}).items()
        },
        rows.X,
        rows.y,
        folds=arguments.folds,
        repeats=arguments.repeats,
        groups=rows.groups,
        forward=arguments.forward
        and named([*rows.X, *filter(None, rows.X.index.names)], arguments.forward),
        sample_weight=rows.weights,
        random_state=arguments.seed,
        n_jobs=arguments.jobs,
        scheduler=arguments.scheduler,
        checkpoint=checkpoint,
        progressbar=shows_progress(),
    )
    say(["", result])
    if arguments.out:
        result.report(arguments.out, arguments.overwrite)
        say([f"Wrote the report to {arguments.out}. Finished fits are kept in {checkpoint}."])


def report(arguments: Namespace) -> None:
    _check_output(arguments, REPORT, arguments.model, arguments.test, arguments.model_file)
    model = bayesmlp.load(arguments.model, model_file=arguments.model_file)
    about = arguments.about and named(model.encoder_.input_names_, arguments.about)
    X = y = None
    if arguments.test:
        rows = read_new_rows(arguments.test, model, arguments, targets=True)
        say(rows.notes)
        with blaming(arguments.test):
            model.encoder_.transform(rows.X)
        X, y = rows.X, rows.y
    model.report(arguments.out, X, y, arguments.overwrite, arguments.prob, about)
    say([model.convergence_, f"Wrote the report to {arguments.out}."])


def template(arguments: Namespace) -> None:
    print_exactly(_example_text(arguments) if arguments.example else _template_text(arguments))


def _example_text(arguments: Namespace) -> str:
    from bayesmlp.models.examples import EXAMPLES

    alone = build_parser().parse_args(["template", "--example", arguments.example])
    if any(getattr(arguments, name) != value for name, value in vars(alone).items()):
        raise ValueError("An example is a whole model. Leave out the other options, and edit it.")
    return EXAMPLES[arguments.example].read_text("utf-8")


def _template_text(arguments: Namespace) -> str:
    from bayesmlp.models.templates.catalogue import LIKELIHOODS
    from bayesmlp.specification.shipped import template_for

    names = ("hidden_layer_sizes", "activation", "prior", "prior_scale", "noise_prior", "fan_in")
    options = {name: getattr(arguments, name) for name in (*names, "likelihood")}
    task = arguments.task
    if task == "regression" and arguments.likelihood:  # as for the estimator of numbers
        task = LIKELIHOODS[arguments.likelihood].task
    flags = {
        "--exposure": (arguments.exposure, "counts"),
        "--trials": (arguments.trials, "binomial"),
        "--entry": (arguments.entry, "survival"),
        "--competing": (arguments.competing, "survival"),
        "--bounds": (arguments.bounds, "regression"),
    }
    for flag, (value, needed) in flags.items():
        if value and task != needed:
            raise ValueError(f"{flag} is for {needed}, and not for {task}. Leave it out.")
    by_row = {
        "groups": arguments.random_effects,
        "exposure": arguments.exposure,
        "entry": arguments.entry,
        "censored": arguments.bounds,
    }
    return template_for(
        task,
        options,
        [name for name, value in by_row.items() if value],
        arguments.sampler,
        own_coefficients=bool(arguments.coefficient_priors),
        competing=arguments.competing,
    )


def demo(arguments: Namespace) -> None:
    from bayesmlp.studies.demo import run_demo

    options = _estimator_options(arguments)
    run_demo(
        arguments.out,
        seed=arguments.seed,
        n_jobs=arguments.jobs,
        overwrite=arguments.overwrite,
        **options,
    )


def paper(arguments: Namespace) -> None:
    from bayesmlp.studies.paper import run_paper

    run_paper(
        arguments.out,
        splits=arguments.splits,
        n_jobs=arguments.jobs,
        scheduler=arguments.scheduler,
        overwrite=arguments.overwrite,
        **_estimator_options(arguments),
    )


def _check_output(arguments: Namespace, kind: OutputKind, *inputs: str | None) -> None:
    """Refuse an output that cannot be written or would replace an input, before any work."""
    target = check_output(arguments.out)
    for path in (Path(name).expanduser() for name in inputs if name):
        if not path.exists():
            raise ValueError(f"{path}: There is no such file.")
        if target.exists() and target.samefile(path):
            raise ValueError(f"The output would replace the input {path}. Give -o another name.")
    check_output(target, kind, arguments.overwrite)


def _training_rows(arguments: Namespace) -> Input:
    """Read the table, and refuse a bad one before PyMC is even imported."""
    rows = read_training_rows(arguments)
    say(rows.notes)
    with blaming(arguments.table):
        encoder = TableEncoder(**rows.roles).fit(rows.X)
    if arguments.command == "evaluate":  # A fitted estimator has these among its own notes.
        say(encoder.notes_)
    return rows


def _estimator_options(arguments: Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name, None) for name in ESTIMATOR_OPTIONS}
    given |= {name: tuple(pair) for name in ("noise_prior", "bounds") if (pair := given[name])}
    if priors := given["coefficient_priors"]:
        given["coefficient_priors"] = dict(priors)
    options = {name: value for name, value in given.items() if value is not None}
    return options | {"progressbar": shows_progress()}


def _estimator(rows: Input, **options: Any) -> "BayesianMLP":
    from bayesmlp.estimators.base import ESTIMATORS
    from bayesmlp.models.templates.catalogue import usual_likelihood

    family, options = rows.family, options | rows.roles
    estimator = ESTIMATORS[family.task]()
    if estimator.set_params(model_file=options.get("model_file"))._family is not family:
        options.setdefault("likelihood", usual_likelihood(family.task))
    for name in options.keys() - estimator.get_params().keys():
        flag = name.replace("_", "-")
        raise ValueError(f"--{flag} does not apply to {family.task}. Leave it out, or set --task.")
    return estimator.set_params(**options)
