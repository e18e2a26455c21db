"""A template is the model of one fit: all of it, and nothing else."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

from bayesmlp import BayesianMLPClassifier, BayesianMLPRegressor, BayesianMLPSurvival, load, models
from bayesmlp.cli import main
from bayesmlp.models.templates.catalogue import LIKELIHOODS, PRIORS
from bayesmlp.specification.model_file import ModelFile

TINY = {"chains": 1, "tune": 5, "draws": 5, "n_jobs": 1, "random_state": 0}
TASKS = ["regression", "classification", "counts", "binomial", "ordinal", "survival"]
MAIN_PRIORS = ["infinite", "sparse", "adaptive", "normal"]


def study(task, **options):
    """A skewed column with gaps, and a skewed target."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=40), "b": rng.lognormal(size=40)})
    f = X["a"].to_numpy() + 0.5 * rng.normal(size=40)
    X.loc[::8, "b"] = np.nan
    if task == "binomial":
        model = BayesianMLPRegressor(likelihood=task, trials="n")
        X, y = X.assign(n=9), rng.binomial(9, special.expit(f))
    else:
        model, y = {
            "regression": (BayesianMLPRegressor(), np.exp(f)),
            "classification": (BayesianMLPClassifier(), f > 0),
            "counts": (
                BayesianMLPRegressor(likelihood="negative_binomial"),
                rng.poisson(np.exp(f)),
            ),
            "ordinal": (BayesianMLPClassifier(likelihood=task), np.digitize(f, [-1, 0, 1])),
            "survival": (BayesianMLPSurvival(), np.c_[np.exp(f), np.arange(40) % 4 > 0]),
        }[task]
    return model.set_params(**TINY, **options), X, y


def printed(capsys, line):
    capsys.readouterr()
    assert main(["template", *shlex.split(line)]) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize("prior", MAIN_PRIORS)
@pytest.mark.parametrize("task", TASKS)
def test_an_unedited_template_gives_the_same_draws_and_effects(write, capsys, task, prior):
    shipped, X, y = study(task, prior=prior)
    text = shipped.fit(X, y).template()
    assert text == printed(capsys, f"{task} --prior {prior}")
    own = study(task, model_file=write(text))[0].fit(X, y)
    assert own._posterior.variables.equals(shipped._posterior.variables)
    pd.testing.assert_frame_equal(own.effect("a"), shipped.effect("a"))


@pytest.mark.parametrize(
    ("task", "options", "flags"),
    [
        (
            "regression",
            {"hidden_layer_sizes": (3, 2), "activation": "tanh", "random_effects": "farm"},
            "--hidden 3,2 --activation tanh --random-effects",
        ),
        (
            "regression",
            {"prior_scale": 0.5, "fan_in": False, "noise_prior": (3, 1), "sampler": "langevin"},
            "--prior-scale 0.5 --no-fan-in --noise-prior 3 1 --sampler langevin",
        ),
        ("regression", {"coefficient_priors": {"a": (0, 1)}}, "--coefficient-priors a=0,1"),
        (
            "counts",
            {"hidden_layer_sizes": (), "likelihood": "zero_inflated_poisson", "exposure": "farm"},
            "--hidden 0 --likelihood zero_inflated_poisson --exposure",
        ),
    ],
)
def test_the_options_may_stay_beside_their_template_and_are_saved(
    write, capsys, tmp_path, task, options, flags
):
    model, X, y = study(task, **options)
    X["farm"] = 1 + np.arange(40) % 5
    text, before = model.fit(X, y).template(), model.predict(X)
    assert text == printed(capsys, f"{task} {flags}")
    model.save(tmp_path / "m.nc")
    assert load(tmp_path / "m.nc").template() == text
    after = model.set_params(model_file=write(text)).fit(X, y).predict(X)
    np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "normal"}, "does not take the option prior"),
        ({"likelihood": "student_t"}, "does not take the option likelihood"),
        ({"random_effects": "farm"}, "does not take `groups`.*--random-effects"),
        ({"bounds": (0, 0.99)}, "does not take `censored`.*--bounds"),
    ],
)
def test_an_option_that_the_file_has_no_line_for_is_refused(write, template, options, message):
    model, X, y = study("regression", model_file=write(template()), **options)
    with pytest.raises(ValueError, match=message):
        model.fit(X.assign(farm=np.arange(40) % 5), y.clip(0, 0.99))


def test_competing_causes_need_their_own_template(write, capsys):
    model, X, y = study("survival", cause=1)
    y[:, 1] = np.arange(40) % 3
    assert model.fit(X, y).template() == printed(capsys, "survival --competing")
    with pytest.raises(ValueError, match=r"2 causes compete.*--competing"):
        model.set_params(model_file=write(printed(capsys, "survival"))).fit(X, y)


@pytest.mark.parametrize("prior", PRIORS)
def test_every_template_is_short_and_has_no_line_of_another_model(template, prior):
    for likelihood, entry in LIKELIHOODS.items():
        text = template(entry.task, prior=prior, likelihood=likelihood)
        assert max(map(len, text.splitlines())) <= 100
        assert ModelFile(text, "copy.py", shipped=False).unedited
        assert not re.search(r"prior ==|likelihood ==|PRIOR|groups|censored\)|coefficients", text)
        assert ("gaussian_process" in text) == (prior == "infinite")
        assert ('pm.Normal(f"b{layer}"' in text) == (PRIORS[prior].finite and prior != "laplace")
    lines = [line for line in template(prior=prior).splitlines() if line.strip()]
    assert len(lines) <= 55


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_papers_files_are_their_templates_with_annotations(template, task):
    tree = ast.parse((Path(models.__file__).parent / f"{task}.py").read_text("utf-8"))
    tree.body = [node for node in tree.body if not isinstance(node, ast.ImportFrom)]
    for node in ast.walk(tree):
        for field in {"annotation", "returns"}.intersection(node._fields):
            setattr(node, field, None)
    assert ast.dump(tree) == ast.dump(ast.parse(template(task, prior="normal")))


def changes(text):
    """The template with each line or term left out, and with each number changed, in turn."""
    for node in ast.walk(ast.parse(text)):
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        is_sum = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)
        if isinstance(node, ast.stmt) and not is_text and not hasattr(node, "body"):
            new = "pass"
        elif is_sum and ast.unparse(node.right).startswith("bm."):
            for term, rest in ((node.right, node.left), (node.left, node.right)):
                yield ast.unparse(term), replaced(text, node, ast.unparse(rest))
            continue
        elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
            new = f"({node.value} + {1 if isinstance(node.value, int) else 0.3})"
        else:
            continue
        yield text.splitlines()[node.lineno - 1].strip(), replaced(text, node, new)


def replaced(text, node, new):
    before = "".join(text.splitlines(True)[: node.lineno - 1]).encode()
    start = len(text.encode()[: len(before) + node.col_offset].decode())
    return text[:start] + new + text[start + len(ast.get_source_segment(text, node)) :]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "prior"),
    [*((task, "infinite") for task in TASKS), *(("regression", p) for p in MAIN_PRIORS[1:])],
)
def test_every_line_and_number_of_a_template_counts(write, template, task, prior):
    model, X, y = study(task)
    days = pd.DataFrame({"day": pd.date_range("2020", periods=40, freq="11D")})
    design = pd.DataFrame(np.argwhere(np.ones((5, 4, 2)))).add_prefix("x")
    tables = [(X, y)]
    if task == "classification":
        tables.append((X, np.arange(40) % 3))
    if task == "ordinal":
        tables += [(X, np.arange(40) % grades) for grades in (2, 3)]
    if task == "regression":
        tables += [(days, y), (design, y), (X, np.c_[y, y[::-1]])]
        settings = np.random.default_rng(0).uniform(-2, 2, (40, 2))
        tables.append((settings, np.sin(settings).prod(axis=1) + 0.01 * X["a"].to_numpy()))

    def result(text, X, y):
        try:
            return model.set_params(model_file=write(text)).fit(X, y).log_predictive_density(X, y)
        except ValueError:
            return np.nan

    text = template(task, prior=prior)
    idle = list(changes(text))
    assert len(idle) > 20
    if task != "regression":  # every outcome has the same kernel
        function = r"def infinite_network.*?\n    return"
        (kernel,) = re.findall(function, template(), re.S)
        assert kernel in text
        idle = [change for change in idle if kernel in change[1]]
    for table in tables:
        before = result(text, *table)
        assert np.isfinite(before).all()
        # Any edit at all changes the rounding.
        idle = [e for e in idle if np.allclose(result(e[1], *table), before, rtol=0, atol=1e-9)]
    # These two repeat what the estimator would do without them.
    assert {line.split(" =")[0] for line, _ in idle} <= {"SAMPLER", "TASK"}
