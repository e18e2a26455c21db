"""Scores and pictures from arrays and draws."""

from importlib import import_module
from typing import Any

_PUBLIC = ("baselines", "datasets", "metrics", "outcome_metrics", "plots")


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return list(_PUBLIC)
