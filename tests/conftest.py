"""Fixtures for what a machine may lack, the public data and a browser; and edited model files."""

import os
import shutil
from functools import cache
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


def released_template(task="regression", format=4):
    """What `bayesmlp template` printed in a release. The saved copies have a few edits."""
    saved = Path(__file__).parent / "saved" / f"{'tuned' if format == 4 else 'narrow'}_{task}.py"
    text = saved.read_text("utf-8").replace("0.8 * tau", "tau")
    return text.replace("(-0.5, 1.5)", "(-1.0, 1.5)").replace('"intercept": 2', '"intercept": 3')


@pytest.fixture(scope="session")
def released():
    return released_template


@pytest.fixture
def write(tmp_path):
    """A function that writes a model file, with each `old` text replaced by its `new`."""

    def write(text, *old_and_new):
        for old, new in zip(old_and_new[::2], old_and_new[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        path = tmp_path / "mine.py"
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def edited(write):
    """The same for a released template, which serves every prior: of format 4, or else of 3."""

    def edited(*old_and_new, task="regression", released=False):
        return write(released_template(task, 3 if released else 4), *old_and_new)

    return edited


@pytest.fixture(scope="session")
def template():
    """A function from an outcome and an estimator's options to today's template."""
    from bayesmlp.specification.shipped import template_for

    def template(task="regression", by_row=(), **options):
        return template_for(task, options, by_row, "auto")

    return template
