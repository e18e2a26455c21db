import pandas as pd
import pytest
from matplotlib.image import imread

from bayesmlp.studies.paper import run_paper

TINY = {"chains": 2, "draws": 30, "tune": 30, "thin": 5}


@pytest.mark.slow
def test_the_papers_tables_and_figures_are_written_and_more_splits_reuse_them(
    dataset, tmp_path, capsys
):
    dataset("riboflavin")
    dataset("lung_cancer")
    first = run_paper(tmp_path, splits=1, **TINY)
    printed = capsys.readouterr().out
    for phrase in ("Table 1", "Table 2", "30.75", "ridge (centred)", "converged on 0 of 1"):
        assert phrase in printed
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "results.csv"), first)
    assert list(first.columns) == ["dataset", "split", "model", "metric", "value"]
    ours = first[first["model"] == "bnn"].groupby("dataset")["metric"].agg(set)
    run = {"max_rhat", "min_ess", "acceptance"}
    assert ours["riboflavin"] >= {"mse", "mae", "coverage", *run}
    assert ours["lung_cancer"] >= {"accuracy", "f_measure", "f_beta", "jaccard", "auc", *run}
    for figure in ("figure5.png", "figure6.png"):
        assert imread(tmp_path / figure).std() > 0
    assert "On 15 held-out rows" in (tmp_path / "riboflavin.html").read_text(encoding="utf-8")
    assert "On 7 held-out rows" in (tmp_path / "lung_cancer.html").read_text(encoding="utf-8")

    kept = {path: path.stat().st_mtime_ns for path in (tmp_path / "fits").iterdir()}
    more = run_paper(tmp_path, splits={"lung_cancer": 2}, **TINY)
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    earlier = first[first["dataset"] == "lung_cancer"].reset_index(drop=True)
    pd.testing.assert_frame_equal(more[more["split"] == 0], earlier)
    assert "over 2 splits" in capsys.readouterr().out


def test_missing_data_is_reported_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESMLP_DATA", str(tmp_path))
    with pytest.raises(ValueError, match=r"save it as .*riboflavin\.RData"):
        run_paper(tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("splits", [0, 1.5, {"eye": 1}, {}])
def test_a_bad_count_of_splits_is_refused(tmp_path, splits):
    with pytest.raises(ValueError, match=r"1 or more|riboflavin and lung_cancer"):
        run_paper(tmp_path, splits=splits)
