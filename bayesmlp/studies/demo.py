"""A regression and a classification on scikit-learn's bundled data, which needs no download."""

import textwrap
import warnings
from typing import Any

import pandas as pd
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import train_test_split

from bayesmlp.evaluation.baselines import classification_baselines, regression_baselines
from bayesmlp.evaluation.report.page import format_cell
from bayesmlp.outputs import MODEL, REPORT, FilePath, check_output
from bayesmlp.studies.folds import family_of, score_model
from bayesmlp.studies.jobs import make_folder
from bayesmlp.studies.tasks import share_options, with_the_paper


def run_demo(
    out: FilePath,
    *,
    seed: int = 0,
    progressbar: bool | None = None,
    overwrite: bool = False,
    **estimator_options: Any,
) -> dict[str, pd.DataFrame]:
    """Fit to three quarters of the diabetes and the wine data, and score on the rest.

    The first fit has the defaults, and the second the paper's model and sampler.
    Prints and returns each table of scores, with the baselines. The folder `out` gets a report
    and a saved model for each data set.
    """
    from bayesmlp.estimators import BayesianMLPClassifier, BayesianMLPRegressor

    options = {"random_state": seed, "progressbar": progressbar, **estimator_options}
    regressor, classifier = share_options(options)
    folder = make_folder(out)
    for name in ("diabetes", "wine"):
        check_output(folder / f"{name}.nc", MODEL, overwrite)
        check_output(folder / f"{name}.html", REPORT, overwrite)
    diabetes = load_diabetes(as_frame=True, scaled=False)
    wine = load_wine(as_frame=True)
    tasks: dict[str, tuple[pd.DataFrame, pd.Series, dict[str, Any], list[str]]] = {
        "diabetes": (
            diabetes.data,
            diabetes.target.rename("progression"),
            {"bnn": BayesianMLPRegressor(**regressor), **regression_baselines(random_state=seed)},
            ["rmse", "mae", "log_density", "coverage"],
        ),
        "wine": (
            wine.data,
            pd.Series(wine.target_names[wine.target], name="cultivar"),
            {
                "bnn": BayesianMLPClassifier(**with_the_paper(classifier)),
                **classification_baselines(random_state=seed),
            },
            ["accuracy", "f_measure", "auc", "log_loss"],
        ),
    }
    tables = {}
    for name, (X, y, models, metrics) in tasks.items():
        models = {k: model for k, model in models.items() if getattr(model, "role", "") != "none"}
        network = models["bnn"]
        family = family_of(network)
        X_train, X_test, y_train, y_test = train_test_split(
            X, y, test_size=0.25, random_state=seed, stratify=y if family.labelled else None
        )
        print(
            f"{name}: predicting {y.name} from {X.shape[1]} columns, with {len(y_train)} training "
            f"and {len(y_test)} held-out rows",
            flush=True,
        )
        for model in models.values():
            model.fit(X_train, y_train)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the report passes these hints on
            scores = {
                label: score_model(family, model, X_test, y_test, y_train)
                for label, model in models.items()
            }
        tables[name] = pd.DataFrame(scores).T
        print(tables[name][metrics].map(format_cell).to_string())
        print(textwrap.fill(network.convergence_.verdict, 100))
        network.save(folder / f"{name}.nc", overwrite)
        network.report(folder / f"{name}.html", X_test, y_test, overwrite)
        print(f"Report: {folder / name}.html\nSaved model: {folder / name}.nc\n", flush=True)
    return tables
