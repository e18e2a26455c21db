import signal

import pytest

from bayesmlp.outputs import replacing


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
