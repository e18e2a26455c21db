"""Our models for plain PyMC, which take X and y as they are given."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm

from bayesmlp.models.defaults.options import check_arrays, class_codes
from bayesmlp.models.fitting.beforehand import fitted
from bayesmlp.models.reductions.row_space import in_row_space
from bayesmlp.models.templates.choice import BY_ROW, ModelChoice
from bayesmlp.models.templates.joining import template


def plain_model(task: str) -> Callable[..., pm.Model]:
    def model(
        X: np.ndarray, y: np.ndarray, *, unreduced_X: np.ndarray | None = None, **options: Any
    ) -> pm.Model:
        """The model with these options. Without any, it has the paper's prior and Normal noise.

        What else is known of each row is an option too, such as `groups` or `exposure`. If X holds
        only the row space of a wide table, `unreduced_X` is that table.
        """
        y = class_codes(y) if task in ("classification", "ordinal") else np.asarray(y, dtype=float)
        table = np.asarray(X if unreduced_X is None else unreduced_X, dtype=float)
        check_arrays(table, y)
        given = {name: options.pop(name, None) for name in BY_ROW}
        by_row = {name: np.asarray(own, float) for name, own in given.items() if own is not None}
        if "groups" in by_row:
            by_row["groups"] = by_row["groups"].astype(int)
        if task == "regression" and options.get("likelihood") is None:
            options["likelihood"] = "normal"
        choice = ModelChoice.of(task, options, by_row).for_rows(y, by_row)
        names: dict[str, Any] = {}
        exec(template(choice), names)
        whole = fitted(names["build"])(table, y, **by_row)
        if unreduced_X is None:
            return whole
        return in_row_space(whole, whole["X"], np.ascontiguousarray(X, dtype=float)).model

    model.__name__ = model.__qualname__ = f"{task}_model"
    return model
