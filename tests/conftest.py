"""Fixtures for what a machine may lack, the public data and a browser; and edited model files."""

import os
import shutil
from functools import cache
from importlib.resources import files
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


def lacking(reason):
    """Skip the test, or fail it where everything is meant to be at hand."""
    if os.environ.get("BAYESMLP_REQUIRE_DATA") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def dataset():
    """A function from a data set's name to its X and y. It never downloads."""
    from bayesmlp.evaluation.datasets import load_dataset

    read_once = cache(load_dataset)

    def load(name):
        try:
            X, y = read_once(name, download=False)
        except FileNotFoundError as error:
            lacking(str(error))
        return X.copy(), y.copy()

    return load


@pytest.fixture(scope="session")
def chromium():
    """The path of a Chromium browser."""
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    return lacking("Chromium is not on PATH.")


@pytest.fixture
def edited(tmp_path):
    """A function that writes a shipped model file with each `old` text replaced by its `new`."""

    def write(*old_and_new, task="regression", released=False):
        text = (files("bayesmlp.models") / f"{task}.py").read_text(encoding="utf-8")
        if released:  # the template of d46e143, which names every option
            text = (Path(__file__).parent / "saved" / f"narrow_{task}.py").read_text("utf-8")
            text = text.replace("0.8 * tau", "tau")
        for old, new in zip(old_and_new[::2], old_and_new[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        path = tmp_path / "mine.py"
        path.write_text(text, encoding="utf-8")
        return path

    return write
