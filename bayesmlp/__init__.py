"""Bayesian neural networks for small and wide tables, as readable PyMC models.

Names load on first use, so that `--help` and reading a table do not wait for PyMC.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesmlp.estimators import (
        BayesianMLPClassifier,
        BayesianMLPRegressor,
        BayesianMLPSurvival,
        load,
    )
    from bayesmlp.features.scaling import Scaler
    from bayesmlp.studies.cross_validation import evaluate
    from bayesmlp.tables import read_table

__version__ = "0.1.0"
__all__ = [
    "BayesianMLPClassifier",
    "BayesianMLPRegressor",
    "BayesianMLPSurvival",
    "Scaler",
    "evaluate",
    "load",
    "read_table",
]

_HOMES = {
    "BayesianMLPClassifier": "estimators",
    "BayesianMLPRegressor": "estimators",
    "BayesianMLPSurvival": "estimators",
    "Scaler": "features.scaling",
    "evaluate": "studies.cross_validation",
    "load": "estimators",
    "read_table": "tables",
}


def __getattr__(name: str) -> Any:
    if name in ("evaluation", "features", "inference", "models", "tables"):
        return import_module(f"bayesmlp.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesmlp' has no attribute {name!r}")
    return getattr(import_module(f"bayesmlp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
