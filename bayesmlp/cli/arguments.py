"""The commands' options and their help. PyMC is imported only to check a name that is given."""

import argparse
import math
import re
from collections.abc import Callable
from pkgutil import resolve_name

from bayesmlp import __version__
from bayesmlp.features.roles import ROLES

type Options = argparse._ActionsContainer

_TABLE = "a CSV, TSV, Excel, Parquet, SPSS, Stata, SAS or .rds file"
_TASKS = "regression, classification, counts, binomial, ordinal or survival"

# Each of these is passed, if it was given, to the estimator's argument of the same name.
ESTIMATOR_OPTIONS = (
    *("hidden_layer_sizes", "activation", "prior", "prior_scale", "noise_prior", "fan_in"),
    *("likelihood", "target_transform", "scaling", "model_file", "weight_kind"),
    *("coefficient_priors", "bounds"),
    *("cause", "censored", "horizon"),
    *("sampler", "chains", "draws", "tune", "thin"),
)


def build_parser() -> argparse.ArgumentParser:
    """The parser. It sets `command` to the name of a function in `commands` or `laboratory`."""
    parser = argparse.ArgumentParser(
        prog="bayesmlp",
        description="Bayesian neural networks for small and wide tables.",
        epilog="Start with: bayesmlp demo --out demo\nFor a command's options: bayesmlp fit --help",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"bayesmlp {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for declare, summary, example in (
        (_fit, "fit a model to a table, and save it", "data.csv --target yield -o model.nc"),
        (_predict, "predict each row of a table", "model.nc new.csv -o predictions.csv"),
        (_effect, "show how much a column changes the prediction", "model.nc smoker --by sex"),
        (_coefficients, "print a regression table", "model.nc --prob 0.95"),
        (_variance_components, "show how much groups differ, beside the noise", "model.nc"),
        (_importance, "show how much each column matters", "model.nc"),
        (_signals, "show which columns of a wide table stand out", "model.nc"),
        (_dose_for, "find the dose for a response, such as an EC50", "model.nc dose --by drug"),
        (_optimum, "find the setting with the best outcome", "model.nc --limits heat=20,90"),
        (_suggest, "propose the next runs", "model.nc -n 4 -o next.csv"),
        (_interactions, "show which pairs of columns interact", "model.nc"),
        (_validate, "score a saved model on new rows, with intervals", "model.nc new.csv --by sex"),
        (_continue, "sample a saved model's chains further", "model.nc"),
        (_evaluate, "cross-validate beside the baselines", "data.csv --target yield -o cv.html"),
        (_report, "write a saved model's diagnostic report", "model.nc -o report.html"),
        (_template, "print a model file to copy and edit", "regression > mine.py"),
        (_demo, "run a regression and a classification on bundled data", "--out demo"),
        (_paper, "reproduce the paper's tables and figures", "--out paper --splits 10"),
    ):
        name = declare.__name__.removeprefix("_").replace("_", "-")
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  bayesmlp {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        declare(command)
        if declare in (_fit, _predict, _suggest, _continue, _evaluate, _report, _demo, _paper):
            meaning = "replace an existing file even if it is not this command's kind of output"
            command.add_argument("--overwrite", action="store_true", help=meaning)
    return parser


def _fit(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TABLE --target COLUMN -o MODEL.nc [options]"
    _add_training_table(parser)
    parser.add_argument(
        "-o", "--out", required=True, metavar="MODEL.nc", help="where to save the model"
    )
    _add_model(parser)
    _add_regression(parser)
    sampling = _add_sampling(parser)
    _add_seed(sampling)
    _add_jobs(sampling, "processes for the chains (default: one a chain, up to the cores)")
    _add_reading(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL.nc TABLE [-o FILE] [options]"
    _add_saved_model(parser)
    parser.add_argument("table", metavar="TABLE", help=f"{_TABLE}; columns are matched by name")
    parser.add_argument(
        "-o", "--out", metavar="FILE", help="a .csv, .tsv, .xlsx or .parquet (default: print CSV)"
    )
    parser.add_argument(
        "--prob",
        type=_probability,
        metavar="P",
        help="the probability between lower and upper (default: 0.9)",
    )
    parser.add_argument(
        "--explain", action="store_true", help="add each column's share of each prediction"
    )
    parser.add_argument(
        "--times", type=_times, metavar="T[,T...]", help="survival: add the risk by each time"
    )
    _add_columns(parser, "--id", "columns to copy beside the predictions (default: identifiers)")
    _add_reading(parser)


def _effect(parser: argparse.ArgumentParser) -> None:
    _add_saved_model(parser)
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # or -1,1 would pass for an option
    parser.add_argument("column", metavar="COLUMN", help="the column that changes")
    parser.add_argument(
        "--values", metavar="A,B", help="from A to each other (default: levels or quartiles)"
    )
    _add_columns(parser, "--by", "within each level of this column; repeat for more")
    parser.add_argument(
        "--compare", action="store_true", help="each later level of --by against the first"
    )
    parser.add_argument(
        "--scale",
        choices=("difference", "ratio", "odds_ratio", "hazard_ratio", "restricted_mean"),
        default="difference",
        help="default: difference",
    )
    parser.add_argument("--time", type=_positive, help="compare survival to this time")
    parser.add_argument("--table", help="the rows to average over (default: the training rows)")
    parser.add_argument("--sample-weight", metavar="COLUMN", help="the weights in that table")
    _add_prob(parser)
    _add_reading(parser)


def _coefficients(parser: argparse.ArgumentParser) -> None:
    _add_saved_model(parser)
    _add_prob(parser)


def _variance_components(parser: argparse.ArgumentParser) -> None:
    _coefficients(parser)


def _importance(parser: argparse.ArgumentParser) -> None:
    _coefficients(parser)
    parser.add_argument("--top", type=_at_least(1), default=20, metavar="N", help="default: 20")


def _signals(parser: argparse.ArgumentParser) -> None:
    _coefficients(parser)


def _dose_for(parser: argparse.ArgumentParser) -> None:
    _coefficients(parser)
    parser._negative_number_matcher, add = re.compile(r"-\.?\d"), parser.add_argument
    add("column", metavar="COLUMN", help="the dose")
    add("--response", type=_numbers, metavar="R[,R...]", help="default: half way between the ends")
    _add_columns(parser, "--by", "within each level of this column; repeat for more")
    add("--compare", action="store_true", help="each later level's dose over the first's")
    add("--replicates", type=_at_least(1), metavar="N", help="a response is a sample's mean of N")
    add("--limits", type=_numbers, metavar="LOW,HIGH", help="default: the doses that were tested")
    add("--table", help="the rows to average over (default: the training rows)")
    _add_reading(parser)


def _optimum(parser: argparse.ArgumentParser) -> None:
    _coefficients(parser)
    _add_choices(parser, "max (the default), min, or a value to hit")


def _suggest(parser: argparse.ArgumentParser) -> None:
    _add_saved_model(parser)
    add = parser.add_argument
    add("-n", "--n", type=_at_least(1), default=1, help="how many runs (default: 1)")
    add("-o", "--out", metavar="FILE", help="a .csv, .tsv, .xlsx or .parquet (default: print CSV)")
    _add_choices(parser, "max (the default), min, a value to hit, or learn")


def _add_choices(parser: argparse.ArgumentParser, goals: str) -> None:
    _add_columns(parser, "--columns", "a column to choose; repeat for more (default: all)")
    parser.add_argument("--goal", type=_goal, help=f"{goals}. Survival must state it")
    for flag, form, meaning in (
        ("--limits", "COLUMN=LOW,HIGH", "or its levels; repeat for more (default: as in training)"),
        ("--fixed", "COLUMN=VALUE", "hold a column at a value; repeat for more"),
    ):
        parser.add_argument(flag, action="append", type=_assignment, metavar=form, help=meaning)


def _interactions(parser: argparse.ArgumentParser) -> None:
    _coefficients(parser)
    _add_columns(parser, "--columns", "pair these; repeat for more (default: the leading eight)")


def _validate(parser: argparse.ArgumentParser) -> None:
    _add_saved_model(parser)
    parser.add_argument("table", metavar="TABLE", help="new rows, with their targets")
    _add_columns(parser, "--by", "within each level of this column; repeat for more")
    parser.add_argument("--time", type=_positive, help="of the risks (default: the horizon)")
    parser.add_argument(
        "--positive", metavar="CLASS", help="whose risk is scored (default: the later of two)"
    )
    _add_prob(parser)
    _add_new_targets(parser)


def _add_new_targets(parser: argparse.ArgumentParser) -> None:
    _add_columns(parser, "--target", "the targets in that table (default: as in training)")
    parser.add_argument("--event", metavar="COLUMN", help="its events, as for fit")
    _add_reading(parser)


def _add_prob(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prob",
        type=_probability,
        default=0.9,
        metavar="P",
        help="of the intervals (default: 0.9)",
    )


def _continue(parser: argparse.ArgumentParser) -> None:
    _add_saved_model(parser)
    parser.add_argument(
        "-o", "--out", metavar="MODEL.nc", help="where to save (default: in its place)"
    )
    _add_jobs(parser, "processes for the chains (default: one a chain, up to the cores)")


def _evaluate(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TABLE --target COLUMN [-o REPORT.html] [options]"
    _add_training_table(parser)
    parser.add_argument("-o", "--out", metavar="REPORT.html", help="also write an HTML report")
    folds = parser.add_argument_group("cross-validation")
    folds.add_argument("--folds", type=_at_least(2), default=5, metavar="N", help="default: 5")
    folds.add_argument("--repeats", type=_at_least(1), default=2, metavar="N", help="default: 2")
    _add_columns(folds, "--group", "keep rows with the same value here in one fold")
    folds.add_argument(
        "--forward", metavar="COLUMN", help="train only on rows that are earlier here"
    )
    folds.add_argument(
        "--checkpoint",
        metavar="DIR",
        help="keep finished fits here, so that an interrupted run resumes (default with -o: "
        "REPORT.folds)",
    )
    _add_seed(folds)
    _add_cluster(folds)
    _add_model(parser, several=True)
    _add_regression(parser)
    _add_sampling(parser)
    _add_reading(parser)


def _report(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL.nc -o REPORT.html [--test TABLE] [options]"
    _add_saved_model(parser)
    parser.add_argument("-o", "--out", required=True, metavar="REPORT.html", help="the page")
    parser.add_argument("--test", metavar="TABLE", help="held-out rows, with their targets")
    parser.add_argument("--about", metavar="COLUMN", help="lead with this column's effect")
    _add_prob(parser)
    _add_new_targets(parser)


def _template(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s TASK [options]\n       %(prog)s --example NAME"
    which = parser.add_mutually_exclusive_group(required=True).add_argument
    which("task", nargs="?", type=_task, metavar="TASK", help=f"which model to print: {_TASKS}")
    which(
        "--example",
        type=_one_of("models.examples:EXAMPLES"),
        metavar="NAME",
        help="a whole model, such as gamma, meta-analysis or monotone; ? lists all",
    )
    _add_model(parser, of_table=False)
    _add_regression(parser, of_table=False)
    add = parser.add_argument_group("lines that only some fits have").add_argument
    for name in ("random_effects", "exposure", "trials", "entry"):
        flag = f"--{name.replace('_', '-')}"
        add(flag, nargs="?", const=True, metavar="COLUMN", help=ROLES[name].meaning)
    add("--competing", action="store_true", help="survival: a hazard for each of several causes")
    add("--sampler", type=_sampler, default="auto", metavar="NAME", help="as for fit")


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --out DIR [options]"
    parser.add_argument("-o", "--out", required=True, metavar="DIR", help="for reports and models")
    _add_model(parser)
    sampling = _add_sampling(parser)
    _add_seed(sampling)
    _add_jobs(sampling, "processes for the chains (default: one a chain, up to the cores)")


def _paper(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --out DIR [--splits N] [options]"
    parser.add_argument(
        "-o", "--out", required=True, metavar="DIR", help="for results.csv, figures and reports"
    )
    parser.add_argument(
        "--splits",
        type=_at_least(1),
        default=10,
        metavar="N",
        help="random splits of each data set (default: 10)",
    )
    _add_cluster(parser)
    _add_model(parser)
    _add_sampling(parser)


def _add_columns(group: Options, flag: str, meaning: str, *, required: bool = False) -> None:
    group.add_argument(flag, action="append", required=required, metavar="COLUMN", help=meaning)


def _add_training_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help=_TABLE)
    group = parser.add_argument_group(
        "columns", "For several columns, repeat the option or separate them with commas."
    )
    _add_columns(group, "--target", "what to predict; regression takes several", required=True)
    _add_columns(group, "--drop", "leave these out")
    _add_columns(group, "--id", "these name rows, and are not features")
    _add_columns(group, "--categorical", "these are categories, even if they are numbers")
    meaning = "makes the target a censored time: 1 or true for an event, or as in status=2"
    group.add_argument("--event", metavar="COLUMN", help=meaning)
    group.add_argument("--cause", metavar="VALUE", help="of competing events, the one to predict")
    group.add_argument("--censored", metavar="VALUE", help="beside them, the value for no event")
    for name, role in ROLES.items():
        _add_columns(group, f"--{name.replace('_', '-')}", role.meaning)
    group.add_argument(
        "--weight-kind", choices=("frequency", "sampling"), help="default: by their values"
    )
    group.add_argument("--order", metavar="LOW,...,HIGH", help="of an ordinal target's classes")
    group.add_argument("--task", type=_task, help=f"{_TASKS} (default: judged from the target)")


def _add_saved_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.nc", help="a model saved by fit")
    parser.add_argument(
        "--model-file", metavar="FILE.py", help="your own model file, if the fit used one"
    )


def _add_model(
    parser: argparse.ArgumentParser, *, several: bool = False, of_table: bool = True
) -> None:
    group = parser.add_argument_group("model", "What is not given is left to the model file.")
    add = group.add_argument
    action, again = (
        ("append", "; each one given is a model to compare") if several else ("store", "")
    )
    add(
        "--hidden",
        dest="hidden_layer_sizes",
        type=_layer_sizes,
        metavar="N[,N...]",
        help="units in each hidden layer; 0 for a linear model; auto for the default model or a "
        "deep network, by held-out rows (default: by the table's shape)",
    )
    add(
        "--activation",
        type=_one_of("models.defaults.options:ACTIVATION_GAINS"),
        metavar="NAME",
        help="relu, smooth_relu, sigmoid or tanh (default: by the prior)",
    )
    add(
        "--prior",
        action=action,
        type=_prior,
        metavar="NAME",
        help=f"normal is the paper's; ? lists all (default: by the table){again}",
    )
    add(
        "--prior-scale",
        type=_positive,
        metavar="TAU",
        help="the weights' prior scale (default: chosen from the training rows)",
    )
    add(
        "--coefficient-priors",
        action="append",
        type=_coefficient_prior,
        metavar="LABEL=MEAN,SD",
        help="a Normal prior on one coefficient, such as 'arm: drug=0,0.2'; repeat for more",
    )
    add(
        "--fan-in",
        action=argparse.BooleanOptionalAction,
        help="divide each layer's input by the root of its width (default: yes)",
    )
    if not of_table:
        return
    add(
        "--scaling",
        type=_one_of("features.scaling:SCALINGS", "auto"),
        metavar="NAME",
        help="of the features: standard, common or none (default: by the table)",
    )
    add(
        "--model-file",
        action=action,
        metavar="FILE.py",
        help=f"your own model, as started by 'bayesmlp template'{again}",
    )


def _add_regression(parser: argparse.ArgumentParser, *, of_table: bool = True) -> None:
    add = parser.add_argument_group("outcome").add_argument
    add(
        "--noise-prior",
        type=_positive,
        nargs=2,
        metavar=("ALPHA", "BETA"),
        help="the InverseGamma prior of the noise variance",
    )
    add(
        "--likelihood",
        type=_one_of("models.templates.catalogue:LIKELIHOODS"),
        metavar="NAME",
        help="such as student_t, poisson or ordinal; ? lists all (default: by the target)",
    )
    add(
        "--bounds",
        type=_bound,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the least and the greatest possible target; either may be none",
    )
    if not of_table:
        return
    add(
        "--horizon", type=_positive, metavar="TIME", help="survival: the end of the restricted mean"
    )
    add("--target-transform", choices=("log",), help="model the logarithm of a positive target")
    add(
        "--log-target",
        dest="target_transform",
        action="store_const",
        const="log",
        help="the same as --target-transform log",
    )


def _add_sampling(parser: argparse.ArgumentParser) -> Options:
    group = parser.add_argument_group(
        "sampling", "Without --draws, the run extends itself until it converges."
    )
    add = group.add_argument
    add(
        "--sampler",
        type=_sampler,
        metavar="NAME",
        help="metropolis is the paper's, and ? lists all (default: auto)",
    )
    add("--chains", type=_at_least(1), metavar="N", help="default: 4")
    add("--draws", type=_at_least(1), metavar="N", help="kept steps in each chain")
    add("--tune", type=_at_least(0), metavar="N", help="warm-up steps in each chain")
    add("--thin", type=_at_least(1), metavar="N", help="proposals in each step")
    return group


def _add_seed(group: Options) -> None:
    group.add_argument(
        "--seed", type=_at_least(0), default=0, metavar="N", help="the random seed (default: 0)"
    )


def _add_jobs(group: Options, meaning: str) -> None:
    group.add_argument("--jobs", type=_jobs, metavar="N", help=f"{meaning}; -1 for all cores")


def _add_cluster(group: Options) -> None:
    _add_jobs(group, "fits to run at once")
    group.add_argument("--scheduler", metavar="ADDRESS", help="run the fits on this Dask cluster")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading the table", "What is not given is as in training, or is worked out from the file."
    ).add_argument
    switch = argparse.BooleanOptionalAction
    add("--sep", metavar="CHAR", help="between cells: a character, 'tab' or 'space'")
    add("--decimal", metavar="CHAR", help="the decimal mark: '.' or ','")
    add("--thousands", metavar="CHAR", help="the mark between groups of digits")
    add("--encoding", metavar="NAME", help="such as utf-8, cp1252 or cp1256")
    add("--header", action=switch, help="whether there are column names; if not, use x0, x1...")
    add("--skip-rows", type=_at_least(0), metavar="N", help="lines above the table")
    add("--transpose", action=switch, help="each line is a variable, such as a gene")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or by position from 0")
    add(
        "--missing",
        action="append",
        metavar="CODE",
        help="a code for missing cells, such as -999; repeat for more. '' if every value is real",
    )
    add("--dayfirst", action=switch, help="whether 01/02/2024 is in February")
    add("--last-year", type=int, metavar="YEAR", help="the latest year that two digits can mean")


def _one_of(table: str, *others: str) -> Callable[[str], str]:
    """Accept the names in one of the package's tables, given as "module:name"."""

    def convert(text: str) -> str:
        names = [*others, *resolve_name(f"bayesmlp.{table}")]
        if text not in names:
            raise argparse.ArgumentTypeError(f"needs one of {', '.join(names)}, not {text!r}")
        return text

    return convert


def _checked[T](
    read: Callable[[str], T], valid: Callable[[T], bool], wanted: str
) -> Callable[[str], T]:
    def convert(text: str) -> T:
        try:
            if valid(value := read(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"needs {wanted}, not {text!r}")

    return convert


def _at_least(low: int) -> Callable[[str], int]:
    return _checked(int, lambda value: value >= low, f"a whole number from {low} up")


def _read_sizes(text: str) -> tuple[int, ...] | str:
    if text.strip().lower() == "auto":
        return "auto"
    if text.strip().lower() in ("", "0", "none"):
        return ()
    return tuple(int(size) for size in text.strip(", ").split(","))


def _read_prior(text: str) -> tuple[str, tuple[float, ...]]:
    label, numbers = text.rsplit("=", 1)
    return label.strip(), tuple(map(float, numbers.split(",")))


_task = _one_of("families:FAMILIES")
_sampler = _one_of("inference.runs.samplers:SAMPLERS", "auto")
_prior = _one_of("models.templates.catalogue:PRIORS")
_coefficient_prior = _checked(_read_prior, lambda pair: len(pair[1]) == 2, "such as age=0,0.1")
_layer_sizes = _checked(
    _read_sizes,
    lambda sizes: isinstance(sizes, str) or min(sizes, default=1) > 0,
    "sizes such as 16,8, or auto",
)
_positive = _checked(float, lambda value: 0 < value < math.inf, "a positive number")
_probability = _checked(float, lambda value: 0 < value < 1, "a number between 0 and 1, such as 0.9")
_bound = _checked(
    lambda text: None if text.casefold() == "none" else float(text),
    lambda value: value == value,
    "a number, or none",
)
_times = _checked(
    lambda text: [float(time) for time in text.split(",")],
    lambda times: all(0 <= time < math.inf for time in times),
    "times such as 12,60",
)
_numbers = _checked(lambda text: list(map(float, text.split(","))), bool, "numbers such as 1,10")
_goal = _checked(
    lambda text: text if text in ("max", "min", "learn") else float(text),
    lambda goal: goal == goal,
    "max, min, learn or a number",
)
_assignment = _checked(
    lambda text: [part.strip() for part in text.split("=", 1)],
    lambda pair: len(pair) == 2,
    "a column, an equals sign and its values",
)
_jobs = _checked(int, lambda value: value != 0, "a number of processes, or -1")
