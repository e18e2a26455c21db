import signal

import pytest

from bayesmlp.outputs import replacing, write_text


def write_half(path):
    with replacing(path) as scratch:
        scratch.write_text("half")
        signal.raise_signal(signal.SIGTERM)


def test_sigterm_in_the_middle_of_a_write_leaves_only_the_earlier_file(tmp_path):
    (tmp_path / "m.nc").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_half(tmp_path / "m.nc")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"m.nc": "earlier"}
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.parametrize("name", ["a" * 248 + ".csv", "a" * 251 + ".csv", "🌾" * 62 + ".csv"])
def test_the_longest_legal_names_can_be_written(tmp_path, name):
    write_text(tmp_path / name, "whole")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "whole"}


def test_a_name_that_is_too_long_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"Cannot write .* too long\. Give another name"):
        write_text(tmp_path / ("a" * 256), "whole")
