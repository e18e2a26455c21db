from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytensor

from bayesmlp.inference.backend.compiled import in_doubles, untraced


def flags():
    return pytensor.config.floatX, pytensor.config.traceback__limit, pytensor.config.mode


def test_overlapping_threads_keep_their_flags_and_then_restore_the_users():
    second_in, first_out = Event(), Event()

    def second():
        # PyTensor makes such a change while it builds a function, and puts back what it found.
        with untraced(), in_doubles(), pytensor.config.change_flags(mode="FAST_COMPILE"):
            second_in.set()
            assert first_out.wait(60)
            return flags()[:2]

    with pytensor.config.change_flags(floatX="float32", traceback__limit=5):
        before = flags()
        with ThreadPoolExecutor(1) as pool:
            with untraced(), in_doubles(), pytensor.config.change_flags(mode="C"):
                inside = pool.submit(second)
                assert second_in.wait(60)
            first_out.set()
            assert inside.result() == ("float64", 0)
        assert flags() == before
