import html
import json
import os
import re
import subprocess

import numpy as np
import pytest

from bayesmlp.evaluation.report.page import format_cell
from bayesmlp.evaluation.report.sections import fit_report

MARKUP = "<b>bold</b><script>document.title = 'ran'</script>"


@pytest.fixture(scope="module")
def report(make_fit):
    fit = make_fit(targets=[MARKUP], classes=["=1+1", "$x$", MARKUP], columns=[MARKUP, "ژن"])
    return fit_report(fit)


def inspect_in_browser(chromium, folder, page, expression):
    """The value of a JavaScript expression once the page has loaded."""
    probe = f"onload = () => document.body.dataset.probe = JSON.stringify({expression})"
    path = folder / "page.html"
    path.write_text(f"{page}<script>{probe}</script>", encoding="utf-8")
    command = [
        chromium,
        *["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
        *["--disable-background-networking", "--disable-component-update"],
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        f"--user-data-dir={folder / 'profile'}",
        "--window-size=500,800",
        "--dump-dom",
        path.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()
    return json.loads(html.unescape(re.search(r'data-probe="([^"]*)"', dom).group(1)))


def test_a_narrow_browser_shows_the_verdict_first_every_picture_and_names_as_text(
    report, chromium, tmp_path
):
    expression = """{
        first: document.querySelector('h2').innerText,
        text: document.body.innerText,
        drawn: [...document.images].map(image => image.naturalWidth > 100),
        injected: document.querySelectorAll('main b, main script').length,
        overflow: document.documentElement.scrollWidth > innerWidth,
    }"""
    seen = inspect_in_browser(chromium, tmp_path, report.html, expression)
    assert seen["first"] == "Verdict"
    assert seen["drawn"] == [True] * 10
    assert MARKUP in seen["text"]
    assert "ژن" in seen["text"]
    assert seen["injected"] == 0
    assert not seen["overflow"]


def test_in_a_notebook_the_report_keeps_its_styles_to_itself(report, chromium, tmp_path):
    notebook = f"<!DOCTYPE html><meta charset='utf-8'><body>{report._repr_html_()}"
    expression = "[document.styleSheets.length, document.querySelector('iframe').srcdoc]"
    assert inspect_in_browser(chromium, tmp_path, notebook, expression) == [0, report.html]


def test_the_page_refers_to_nothing_outside_itself(report):
    addresses = re.findall(r'(?:src|href)="([^"]*)"', report.html)
    assert {address[:5] for address in addresses} == {"data:"}
    assert not re.search(r"url\(|@import|<script", report.html)


def test_a_report_prints_as_its_verdict(report):
    assert repr(report) == "<Report: The chains converged.>"


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.123456, "0.1235"), (12345.6, "12,346"), (1e-9, "1e-09"), (np.nan, "–"), (np.True_, "yes")],
)
def test_cells_are_short_and_readable(value, text):
    assert format_cell(value) == text
