import pytest

from ghtide.errors import GhtideError, TransientError
from ghtide.io.errors import RefusedError
from ghtide.io.retries import retry


def failing(*errors):
    left = list(errors)

    def call():
        if left:
            raise left.pop(0)
        return "done"

    return call


def test_transient_failures_are_retried_ever_more_slowly_up_to_a_limit():
    waits = []
    assert retry(failing(*[TransientError()] * 6), attempts=7, wait=waits.append) == "done"
    for wait, least in zip(waits, [0.4, 0.8, 1.6, 3.2, 5, 5], strict=True):
        assert least <= wait <= 1.25 * least


def test_the_last_error_is_raised_with_no_wait_after_it():
    waits = []
    with pytest.raises(TransientError, match="d"):
        retry(failing(*map(TransientError, "abcde")), wait=waits.append)
    assert len(waits) == 3


@pytest.mark.parametrize("before", [0, 1])
@pytest.mark.parametrize("error", [GhtideError(), KeyboardInterrupt()])
def test_a_terminal_error_is_not_retried(before, error):
    waits = []
    with pytest.raises(type(error)):
        retry(failing(*[TransientError()] * before, error), wait=waits.append)
    assert len(waits) == before


def test_a_server_sets_the_wait_within_reason():
    waits = []
    retry(failing(RefusedError("busy", 7), RefusedError("busy", 86_400)), wait=waits.append)
    assert waits == [7, 120]


def test_a_time_limit_replaces_the_number_of_attempts():
    errors = [TransientError()] * 10
    assert retry(failing(*errors), seconds=60, wait=lambda _: None) == "done"
    with pytest.raises(TransientError):
        retry(failing(*errors), seconds=0)
