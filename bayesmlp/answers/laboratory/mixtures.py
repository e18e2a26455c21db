"""One share of a mixture cannot change alone. The others give way in proportion (Cox, 1971)."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from bayesmlp.features.rows import Rows
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote_some


def giving_way(fit: Fit, column: Hashable, variants: list[Rows]) -> tuple[list[Rows], str]:
    """Rows in which a column was set, with the sum of its mixture restored; and a clause on that.

    For a column that is no share, these are the same rows and no clause.
    """
    if not (mixture := fit.region.mixture(column)):
        return variants, ""
    encoder, scaler = fit.encoder, fit.scaler
    others, total = mixture
    own, *places = (encoder.groups_[encoder.place(name)][0] for name in (column, *others))
    usual = scaler.inverse_transform(fit.posterior.blueprint.rows.X)[:, places].mean(axis=0)
    restored = []
    for rows in variants:
        encoded = scaler.inverse_transform(rows.X)
        rest = total - encoded[:, own]
        if (wrong := np.abs(rest / total - 0.5) > 0.5 + 1e-6).any():
            raise ValueError(
                f"The sum of {quote_some([column, *others])} is always {total:g}, so a share "
                f"cannot be {encoded[wrong, own][0]:.6g}. Give values from 0 to {total:g}."
            )
        shares = np.maximum(encoded[:, places], 0)
        shares[shares.sum(axis=1) < 1e-9 * total] = usual  # a pure row has no proportions
        encoded[:, places] = rest[:, None] * shares / shares.sum(axis=1, keepdims=True)
        X = rows.X.copy()
        X[:, places] = scaler.transform(encoded)[:, places]
        restored.append(replace(rows, X=X))
    verb = "give way in proportion" if others[1:] else "gives way"
    return restored, f", as {quote_some(others)} {verb} to keep the sum at {total:g}"
