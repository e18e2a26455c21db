import pytest

from bayesmlp.studies.tasks import share_options


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_model_file_goes_to_its_own_task_only(edited, task, encoding, capsys):
    path = edited(task=task)
    path.write_text(path.read_text("utf-8"), encoding)
    shared = share_options({"model_file": path, "chains": 2})
    own, other = shared if task == "regression" else shared[::-1]
    assert (own, other) == ({"model_file": path, "chains": 2}, {"model_file": None, "chains": 2})
    assert f"{task} only" in capsys.readouterr().out


def test_a_missing_model_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="There is no model file"):
        share_options({"model_file": tmp_path / "absent.py"})
