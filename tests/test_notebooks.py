import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_its_outputs_and_runs_at_small_settings(
    path, dataset, monkeypatch, tmp_path
):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in code)
    for name in re.findall(r'load_dataset\("(\w+)"\)', "".join(cell.source for cell in code)):
        dataset(name)  # skips where the data are absent, so that the notebook never downloads
    monkeypatch.setenv("BAYESMLP_QUICK", "1")
    monkeypatch.delenv("MPLBACKEND")
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in out.get("data", {}) for cell in code for out in cell.outputs)
