"""What the README and the manual say of the project as a whole."""

import os
import re
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["models", "inference", "evaluation"]


@pytest.mark.slow
def test_the_readmes_example_runs_and_converges(tmp_path, monkeypatch):
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[0]
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example, names)
    assert names["bnn"].convergence_.converged
    assert "Converged" in (tmp_path / "report.html").read_text("utf-8")


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                anchors = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in anchors, (page.name, file, anchor)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_neither_another_nor_the_front_door(layer):
    text = "".join(path.read_text("utf-8") for path in (ROOT / layer).rglob("*.py"))
    assert set(re.findall(r"^\s*(?:from|import) (bayesmlp\.?\w*)", text, re.M)) == {
        f"bayesmlp.{layer}"
    }


def test_evaluation_is_handed_plain_results_and_reads_no_private_member():
    for path in (ROOT / "evaluation").rglob("*.py"):
        holders = re.findall(r"(\w+)\._(?!_|replace|asdict)[a-z]", path.read_text("utf-8"))
        assert set(holders) <= {"self", "part", "rival"}, path


def test_no_import_in_the_front_door_runs_back_up():
    order = ["features", "tables", "families", "specification", "fit", "answers", "saving"]
    order += ["estimators", "studies", "cli"]
    for path in (ROOT / "bayesmlp").rglob("*.py"):
        home = path.relative_to(ROOT / "bayesmlp").parts[0]
        if home in order or not home.startswith("__"):
            above = order[order.index(home) + 1 :] if home in order else order
            used = re.findall(r"^\s*(?:from|import) bayesmlp\.(\w+)", path.read_text("utf-8"), re.M)
            assert not set(used) & set(above), path


def test_the_folders_of_models_import_one_way():
    order = ["fitting", "views", "kernels", "reductions", "parts", "defaults", "infinite", "sparse"]
    order += ["templates", "released"]
    for number, folder in enumerate(order):
        text = "".join(path.read_text("utf-8") for path in (ROOT / "models" / folder).glob("*.py"))
        used = re.findall(r"^\s*(?:from|import) bayesmlp\.models\.?(\w*)", text, re.M)
        assert set(used) <= set(order[: number + 1]), folder


def test_no_two_classes_share_a_name():
    paths = [path for top in ["bayesmlp", *LAYERS] for path in (ROOT / top).rglob("*.py")]
    names = [
        name for p in paths for name in re.findall(r"^class (\w+)", p.read_text("utf-8"), re.M)
    ]
    assert not [name for name in set(names) if names.count(name) > 1]


def test_no_folder_holds_more_than_12_modules_and_each_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    for top in ["bayesmlp", *LAYERS]:
        for folder in (path.parent for path in (ROOT / top).rglob("__init__.py")):
            assert len(list(folder.glob("*.py"))) <= 12, folder
            name = ".".join(folder.relative_to(ROOT).parts)
            assert (name if top == "bayesmlp" else f"bayesmlp.{name}") in listed["packages"]


def cpu_seconds(process):
    try:
        return process.cpu_times().user
    except psutil.NoSuchProcess:  # a short-lived probe for a compiler
        return 0


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="It signals a process group, as a terminal does.")
@pytest.mark.parametrize(
    ("line", "number"),
    [
        ("fit -o m.nc --sampler hamiltonian", signal.SIGINT),  # in threads
        ("fit -o m.nc --sampler nuts", signal.SIGINT),  # in processes
        ("evaluate", signal.SIGTERM),
    ],
)
def test_a_signal_stops_every_chain_and_leaves_no_process_and_no_file(line, number, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "y"])
    table.to_csv(tmp_path / "table.csv", index=False)
    endless = "table.csv --target y --hidden 16 --tune 1000000 --jobs 2"
    command = subprocess.Popen(
        [sys.executable, *f"-m bayesmlp {line} {endless}".split()],
        **{"cwd": tmp_path, "start_new_session": True, "stderr": subprocess.PIPE, "text": True},
        # A shell's background jobs ignore SIGINT, and their children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        main, children = psutil.Process(command.pid), []
        while command.poll() is None and sum(map(cpu_seconds, [main, *children])) < 30:
            time.sleep(0.5)
            children = main.children(recursive=True)
        # A terminal sends Ctrl-C to the whole group, and `kill` reaches the one process.
        (os.killpg if number == signal.SIGINT else os.kill)(command.pid, number)
        complaints = command.communicate(timeout=120)[1]
    finally:
        command.kill()
    assert command.returncode == 128 + number
    assert "Traceback" not in complaints
    left = psutil.wait_procs(children, timeout=20)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]
