"""Rows are cut into blocks where the graph proves them independent, and nowhere else."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from bayesmlp import models
from bayesmlp.inference import JointMetropolis
from bayesmlp.inference.backend.rows import rows_are_independent
from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.parameters import Parameters

X, CODES, w = pt.dmatrix("X"), pt.lvector("codes"), pt.dvector("w")
INDEPENDENT = {
    "a product": X @ w,
    "a transposed product": (w @ X.T),
    "columns": X[:, 0] * X[:, [1, 2]].sum(axis=1) / X.shape[1],
    "joined columns": pt.concatenate([X, X**2], axis=1).max(axis=1),
    "an effect for each group": w[CODES],
    "each row's own class": pt.special.softmax(X * w, axis=1)[pt.arange(X.shape[0]), CODES],
    "a number for each row": pt.zeros(X.shape[0]) + w[0],
    "a check of all rows": pm.logp(pm.Normal.dist(0, X @ w), X[:, 0]),
}
DEPENDENT = {
    "centred": (X - X.mean(axis=0)) @ w,
    "a position": pt.arange(X.shape[0]) < w[0],
    "a count": X @ w / X.shape[0],
    "a running sum": (X @ w).cumsum(),
    "reversed": (X @ w)[::-1] * X[:, 0],
    "the first row": X @ X[0],
    "a parameter for each row": X[:, 0] * w,
    "a parameter for each position": w[pt.arange(X.shape[0])],
    "another row": (X @ w)[CODES],
    "chosen rows": X[CODES > 0] @ w,
    "pairs of rows": (X @ X.T).sum(axis=1),
    "a softmax down the rows": pt.special.softmax(X, axis=0) @ w,
    "rows joined": pt.concatenate([X, X]) @ w,
    "a test of all rows": pt.switch(pt.all(X > 0), X @ w, 0),
    "a check that can be hidden": pt.maximum(pm.logp(pm.Normal.dist(0, X @ w), X[:, 0]), -9),
    "a total": pt.exp((X @ w).sum()),
}


@pytest.mark.parametrize("name", INDEPENDENT | DEPENDENT)
def test_what_the_proof_accepts(name):
    term = (INDEPENDENT | DEPENDENT)[name]
    assert rows_are_independent([term], [w**2], [X, CODES]) == (name in INDEPENDENT)


def test_a_prior_may_read_the_width_of_the_table_but_not_its_rows():
    assert rows_are_independent([X @ w], [w / X.shape[1]], [X])
    assert not rows_are_independent([X @ w], [w / X.std()], [X])


TABLE, CLASSES = np.random.default_rng(0).normal(size=(1100, 2)), np.arange(1100) % 3
TEMPLATES = {
    "regression": lambda: models.regression_model(
        TABLE, TABLE[:, 0], prior_scale=1.0, likelihood="heteroscedastic_t", groups=CLASSES
    ),
    "classification": lambda: models.classification_model(TABLE, CLASSES, prior="adaptive"),
    "counts": lambda: models.counts_model(TABLE, CLASSES, exposure=CLASSES + 1.0),
    "ordinal": lambda: models.ordinal_model(TABLE, CLASSES),
    "survival": lambda: models.survival_model(TABLE, np.exp(TABLE[:, 0]), event=CLASSES > 0),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TEMPLATES)
def test_a_copy_of_a_template_is_compiled_in_blocks_that_sum_to_pymcs_density(name):
    model = TEMPLATES[name]()
    parameters = Parameters(model)
    density = LogDensity(model, parameters.shapes, gradient=True)
    density.check(parameters.scattered(np.random.default_rng(0)))
    assert len(density.blocks) == 2
    assert not density.falls_back


def test_a_change_point_that_another_step_moves(quick_backend):
    y = np.random.default_rng(0).normal(size=2000) + 2 * (np.arange(2000) >= 1200)
    with pm.Model():
        targets, k = pm.Data("targets", y), pm.DiscreteUniform("k", 0, 2000)
        means = pm.Normal("means", 0, 5, shape=2)
        before = pt.arange(targets.shape[0]) < k
        pm.Normal("y", pt.switch(before, means[0], means[1]), 1, observed=targets)
        step = JointMetropolis([means], thin=10)
        steps = [step, pm.Metropolis([k], scaling=20)]
        options = {"quiet": True, "compute_convergence_checks": False, "random_seed": 0}
        idata = pm.sample(300, tune=200, step=steps, chains=1, **options)
    assert not step.density.falls_back
    found = idata.posterior["means"].mean(("chain", "draw"))
    np.testing.assert_allclose(found, [y[:1200].mean(), y[1200:].mean()], atol=0.02)
