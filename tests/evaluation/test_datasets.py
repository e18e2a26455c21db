import gc
import threading
import warnings
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pooch
import pytest

from bayesmlp.evaluation.datasets import DATASETS, load_dataset, split_rows

SHAPES = {
    "airfoil": (1503, 5),
    "riboflavin": (71, 4088),
    "lung_cancer": (32, 56),
    "eye": (120, 200),
    "yacht": (308, 6),
    "energy": (768, 8),
    "concrete": (1030, 8),
    "wine-red": (1599, 11),
    "power": (9568, 4),
}
CODES = b"1,0,?\n2,3,1\n"


@pytest.mark.parametrize("name", DATASETS)
def test_each_data_set_has_its_published_shape(dataset, name):
    X, y = dataset(name)
    assert X.shape == SHAPES[name]
    assert X.columns.is_unique
    assert y.notna().sum() == len(X)


def test_riboflavin_has_gene_names_and_the_published_target(dataset):
    X, y = dataset("riboflavin")
    assert X.columns[0] == "AADK_at"
    assert (y.mean(), y.var(ddof=0)) == pytest.approx((-7.1594, 0.8353), abs=1e-4)


def test_lung_cancer_keeps_its_missing_cells_and_classes(dataset):
    X, y = dataset("lung_cancer")
    assert X.isna().sum().sum() == 5
    assert y.value_counts().to_dict() == {1: 9, 2: 13, 3: 10}


def test_uci_splits_are_the_fields_standard_ones():
    train, test = split_rows("yacht", 308, 0)
    assert list(test[:4]) == [121, 115, 286, 216]
    assert len(train) == 277
    stream = np.random.RandomState(1)
    third = [stream.permutation(308) for _ in range(3)][-1]
    np.testing.assert_array_equal(np.concatenate(split_rows("yacht", 308, 2)), third)


@pytest.mark.parametrize(
    ("name", "held_out"), [("riboflavin", 15), ("lung_cancer", 7), ("eye", 24)]
)
def test_small_sets_hold_out_the_head_of_a_seeded_permutation(name, held_out):
    n = SHAPES[name][0]
    train, test = split_rows(name, n, 3)
    assert len(test) == held_out
    np.testing.assert_array_equal([*test, *train], np.random.default_rng(3).permutation(n))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="riboflavin, lung_cancer"):
        load_dataset("ribo")


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback server in place of the publisher of a small stand-in for the lung cancer file."""
    state = SimpleNamespace(body=CODES, status=200, requests=0, cache=tmp_path / "cache")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *args):
            """Keep the test's output clean."""

    (tmp_path / "published").write_bytes(CODES)
    source = DATASETS["lung_cancer"]
    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        url = f"http://127.0.0.1:{httpd.server_port}/file"
        stand_in = replace(source, url=url, sha256=source.digest(tmp_path / "published"))
        monkeypatch.setitem(DATASETS, "lung_cancer", stand_in)
        monkeypatch.setattr(pooch, "os_cache", lambda project: state.cache)
        monkeypatch.delenv("BAYESMLP_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        httpd.shutdown()
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        gc.collect()  # pooch leaves the socket of a failed download open


def test_a_file_is_downloaded_once_whatever_its_line_ends(server):
    server.body = CODES.replace(b"\n", b"\r\n")
    load_dataset("lung_cancer")
    X, y = load_dataset("lung_cancer")
    assert server.requests == 1
    assert list(y) == [1, 2]
    np.testing.assert_array_equal(X, [[0, np.nan], [3, 1]])


@pytest.mark.parametrize("body", [b"1,0,?\n2,3,2\n", b"<html>moved</html>", b""])
def test_a_wrong_download_is_refused_and_deleted(server, body):
    server.body = body
    with pytest.raises(ValueError, match="checksum"):
        load_dataset("lung_cancer")
    assert list(server.cache.iterdir()) == []


def test_a_failed_download_says_where_to_put_the_file(server):
    server.status = 404
    with pytest.raises(FileNotFoundError, match="BAYESMLP_DATA") as caught:
        load_dataset("lung_cancer")
    assert str(server.cache / "lung-cancer.data") in str(caught.value)


def test_the_users_folder_is_never_downloaded_into_or_cleared(server, monkeypatch, tmp_path):
    monkeypatch.setenv("BAYESMLP_DATA", str(tmp_path))
    path = tmp_path / "lung-cancer.data"
    with pytest.raises(FileNotFoundError) as caught:
        load_dataset("lung_cancer")
    assert str(path) in str(caught.value)
    path.write_text("1,2,3\n")
    with pytest.raises(ValueError, match="checksum"):
        load_dataset("lung_cancer")
    assert path.exists()
    assert server.requests == 0
