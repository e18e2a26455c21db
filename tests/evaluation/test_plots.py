import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

from bayesmlp.evaluation import plots

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

# Not a valid formula, so drawing fails if it is ever read as one.
AWKWARD = r"$\nonsense{$"


@pytest.fixture
def ax():
    return Figure().add_subplot()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module")
def calls(make_fit):
    """The arguments of each plot, with awkward names wherever a user can give one."""
    fit = make_fit(targets=[AWKWARD], columns=[AWKWARD, "_b"], shape=(2, 30))
    labelled = make_fit(targets=[AWKWARD], classes=[AWKWARD, "_b"], columns=[AWKWARD, "_b"])
    y, rows = fit.training.y[AWKWARD], fit.training
    classes = (labelled.training.y[AWKWARD], labelled.training.mean, labelled.parts.classes)
    chains = fit.monitored.isel(point=[0]).map_over_datasets(
        lambda data: data.drop_vars("sigma").assign_coords(point=[AWKWARD]) if data else data
    )
    differences = pd.DataFrame(
        [[AWKWARD, "ridge", "mse", -1.0, -3.0, 1.0, False]],
        columns=["model", "against", "metric", "difference", "lower", "upper", "clear"],
    )
    times = pd.DataFrame({AWKWARD: abs(y), "died": y > 0})
    shares = fit.importance.assign(inclusion=[0.95, 0.6])
    return {
        "plot_acf": (chains,),
        "plot_calibration": classes,
        "plot_comparison": (differences,),
        "plot_confusion": classes,
        "plot_contrasts": (fit.importance.rename_axis(AWKWARD),),
        "plot_kaplan_meier": (times, np.full((80, 2), 0.5), np.array([0, 1]), rows.mean),
        "plot_rootogram": (abs(fit.posterior_predictive).astype(int), abs(y).astype(int)),
        "plot_survival": (pd.concat({AWKWARD: fit.partial_dependence[0]}, names=["row"]),),
        "plot_importance": (fit.importance,),
        "plot_inclusion": (shares, pd.concat({1: shares[:1]})),
        "plot_decision_curve": (
            1.0 * (y > 0).to_numpy(),
            labelled.training.mean[:, 0],
            np.ones(80),
        ),
        "plot_intervals": (y, rows.mean, rows.interval),
        "plot_partial_dependence": (labelled.partial_dependence[0],),
        "plot_posterior_predictive": (fit.posterior_predictive, y),
        "plot_prior_predictive": (labelled.prior_predictive, classes[0]),
        "plot_rank": (chains,),
        "plot_residuals": (y, {AWKWARD: rows.mean}),
        "plot_roc": classes,
        "plot_trace": (chains,),
        "plot_uncertainty": (fit.uncertainty, pd.Series(range(40), name=AWKWARD)),
    }


@pytest.mark.parametrize("name", plots.__all__)
def test_a_plot_labels_the_given_axes_with_names_as_plain_text(name, calls, ax):
    before = plt.get_fignums()
    assert getattr(plots, name)(*calls[name], ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), dpi=20)
    assert ax.has_data()
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert plt.get_fignums() == before


def test_without_axes_a_plot_makes_one_figure_with_a_panel_for_each_output(make_fit):
    before = set(plt.get_fignums())
    axes = plots.plot_uncertainty(make_fit(targets=["fat", "water"]).uncertainty)
    made = set(plt.get_fignums()) - before
    plt.close(axes[0].figure)
    assert len(made) == 1
    assert [ax.get_title() for ax in axes] == ["fat", "water"]


def test_the_wrong_number_of_axes_is_refused(make_fit, ax):
    with pytest.raises(ValueError, match="4 panels"):
        plots.plot_trace(make_fit().monitored, ax=ax)


def test_residuals_are_squares_for_the_first_model_and_circles_for_the_second(ax):
    plots.plot_residuals([1, 2], {"BNN": [0, 0], "ANN": [3, 3]}, ax=ax)
    _, first, second = ax.lines
    assert (first.get_marker(), list(first.get_ydata())) == ("s", [1, 2])
    assert (second.get_marker(), list(second.get_ydata())) == ("o", [-2, -1])


def test_roc_curves_are_solid_dotted_and_dashed_even_if_a_class_has_no_rows(ax):
    plots.plot_roc(["_a", "c"], [[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]], ["_a", "b", "c"], ax=ax)
    assert [line.get_linestyle() for line in ax.lines[1:]] == ["-", ":", "--"]
    assert legend_of(ax) == ["_a (AUC 1.00)", "b (no rows)", "c (AUC 1.00)", "chance"]


def test_rows_outside_their_interval_are_crossed(ax):
    plots.plot_intervals([9, 1], [2, 1], [[1, 3], [0, 2]], ax=ax)
    (crosses,) = (line for line in ax.lines if line.get_marker() == "x")
    np.testing.assert_array_equal(crosses.get_xydata(), [[2, 9]])


def test_calibration_sets_observed_shares_against_probabilities(ax):
    proba = [[0.9, 0.1]] * 4 + [[0.2, 0.8]] * 2
    plots.plot_calibration([0, 0, 0, 1, 1, 1], proba, [0, 1], ax=ax)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.1, 0.25], [0.8, 1]])


def test_importance_shows_the_largest_columns_first(ax):
    frame = pd.DataFrame({"mean": [1, 3, 2], "lower": 0, "upper": 4, "prior": 1}, list("abc"))
    plots.plot_importance(frame, top=2, ax=ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["b", "c"]
    assert ax.yaxis_inverted()


def test_partial_dependence_follows_dates(ax):
    days = pd.date_range("2020-01-01", periods=5, name="sown")
    plots.plot_partial_dependence(pd.DataFrame({"mean": 1, "lower": 0, "upper": 2}, days), ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), days)
    assert ax.get_xlabel() == "sown"


def test_a_wild_prior_does_not_shrink_the_data_to_a_line(ax):
    simulated = np.exp(np.random.default_rng(0).normal(0, 30, (1, 20, 10)))
    simulated[0, 0, 0] = np.inf
    draws = xr.DataArray(simulated, dims=("chain", "draw", "row"))
    plots.plot_prior_predictive(draws, np.arange(1.0, 11), ax=ax)
    assert 10 < ax.get_xlim()[1] < 50


def test_the_acf_band_narrows_with_the_length_of_the_chain(make_fit, ax):
    plots.plot_acf(make_fit(shape=(2, 400)).monitored, most=1, ax=ax)
    assert ax.patches[0].get_height() == pytest.approx(2 * 1.96 / 20)
