import threading
import time

import pytest

from viewfold.tasks.threads import in_threads


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("n_chunks", [0, 1, 2, 12])
def test_chunks_are_drawn_by_the_caller_a_few_ahead_and_come_back_in_order(monkeypatch, n_threads, n_chunks):
    monkeypatch.setattr("torch.get_num_threads", lambda: n_threads)
    drawn, results = [], []

    def chunks():
        for i in range(n_chunks):
            drawn.append(threading.get_ident())
            yield i

    for result in in_threads(lambda i: time.sleep(0.002 * (2 - i % 3)) or i, chunks()):
        results.append(result)
        assert len(drawn) <= len(results) + n_threads
    assert results == list(range(n_chunks)) and set(drawn) <= {threading.get_ident()}


def test_an_error_in_a_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 2)
    with pytest.raises(ZeroDivisionError):
        list(in_threads(lambda i: 1 / (i - 4), range(9)))
