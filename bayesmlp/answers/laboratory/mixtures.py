"""One share of a mixture cannot change alone. The others give way in proportion (Cox, 1971)."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from bayesmlp.features.rows import Rows
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote_some

_ROUNDING = 1e-6


def giving_way(
    fit: Fit, column: Hashable, variants: list[Rows], held: Sequence[Hashable] = ()
) -> tuple[list[Rows], str]:
    """Rows in which a column was set, with the sum of its mixture restored; and a clause on that.

    The `held` columns were set too, and stay. For a column that is no share, these are the same
    rows and no clause.
    """
    if not (mixture := fit.region.mixture(column)):
        return variants, ""
    scaler = fit.scaler
    partners, total = mixture
    others = [name for name in partners if name not in held]
    if not others:
        raise ValueError(
            f"The sum of {quote_some([column, *partners])} is always {total:g}, so they cannot "
            "be set apart. Name one of them."
        )
    places = _places(fit, others)
    usual = scaler.inverse_transform(fit.posterior.blueprint.rows.X)[:, places].mean(axis=0)
    restored = []
    for rows in variants:
        rest = _share_left(fit, column, rows, held)
        if (wrong := np.abs(rest / total - 0.5) > 0.5 + _ROUNDING).any():
            raise ValueError(
                f"The sum of {quote_some([column, *partners])} is always {total:g}, so a share "
                f"cannot be {total - rest[wrong][0]:.6g}. Give values from 0 to {total:g}."
            )
        encoded = scaler.inverse_transform(rows.X)
        shares = np.maximum(encoded[:, places], 0)
        shares[shares.sum(axis=1) < 1e-9 * total] = usual  # a pure row has no proportions
        encoded[:, places] = rest[:, None] * shares / shares.sum(axis=1, keepdims=True)
        X = rows.X.copy()
        X[:, places] = scaler.transform(encoded)[:, places]
        restored.append(replace(rows, X=X))
    verb = "give way in proportion" if others[1:] else "gives way"
    return restored, f", as {quote_some(others)} {verb} to keep the sum at {total:g}"


def exceeds_the_sum(fit: Fit, columns: Sequence[Hashable], rows: Rows) -> bool:
    """Whether these columns were set to shares that no mixture has room for."""
    mixture = fit.region.mixture(columns[0])
    if not mixture:
        return False
    return bool(np.any(_share_left(fit, columns[0], rows, columns) / mixture[1] < -_ROUNDING))


def _share_left(fit: Fit, column: Hashable, rows: Rows, held: Sequence[Hashable]) -> np.ndarray:
    mixture = fit.region.mixture(column)
    assert mixture
    partners, total = mixture
    taken = _places(fit, [column, *(name for name in partners if name in held)])
    return total - fit.scaler.inverse_transform(rows.X)[:, taken].sum(axis=1)


def _places(fit: Fit, columns: Sequence[Hashable]) -> list[int]:
    return [fit.encoder.groups_[fit.encoder.place(name)][0] for name in columns]
