import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import AuthenticationError
from types import SimpleNamespace

import numpy as np
import pytest

from calipers import CalipersError
from calipers.runtime.batching import Batcher
from calipers.runtime.gpu_sharing import shared


class Network:
    """Stays busy with its first call until it is released, so that the others gather."""

    def __init__(self, most_rows=999):
        self.most_rows, self.rows, self.is_busy, self.released = most_rows, [], threading.Event(), threading.Event()

    def __call__(self, network, batch):
        self.is_busy.set()
        self.released.wait()
        self.rows.append(len(batch))
        if len(batch) > self.most_rows:
            raise MemoryError
        return answers(network, batch)


def answers(network, batch):
    return [batch * len(network), batch.sum(axis=(1, 2, 3))]


def gathered(network, calls, max_pixels=1e9):
    batcher = Batcher(lambda: max_pixels)
    batcher.submit(network, "first", np.zeros((1, 1, 2, 2)))
    network.is_busy.wait()
    futures = [batcher.submit(network, *call) for call in calls]
    network.released.set()
    for call, future in zip(calls, futures, strict=True):
        assert all(map(np.array_equal, future.result(10), answers(*call)))
    return network.rows[1:]


def stills(count):
    return [("outline", np.full((1, 1, 10, 10), number)) for number in range(count)]


def test_calls_that_come_together_go_together_in_a_power_of_two():
    assert gathered(Network(), stills(70)) == [64, 8]


def test_a_batch_is_no_larger_than_the_free_memory_holds():
    assert gathered(Network(), stills(10), max_pixels=700) == [4, 4, 2]


def test_a_batch_that_runs_out_of_memory_is_halved_and_stays_so():
    assert gathered(Network(most_rows=5), stills(14)) == [16, 8, 4, 4, 4, 2]


@pytest.mark.parametrize("seed", range(3))
def test_each_caller_gets_its_own_answer_whatever_else_is_asked(seed):
    random, network, batcher = np.random.default_rng(seed), Network(most_rows=11), Batcher(lambda: 1e9)
    network.released.set()
    shapes = [(random.integers(1, 20), 1, random.integers(3, 5), 4) for _ in range(300)]
    calls = [(str(random.choice(["a", "bb"])), random.integers(0, 99, shape)) for shape in shapes]
    with ThreadPoolExecutor(16) as threads:
        given = threads.map(lambda call: batcher.submit(network, *call).result(10), calls)
        for call, outputs in zip(calls, given, strict=True):
            assert all(map(np.array_equal, outputs, answers(*call)))


def test_an_output_that_pools_its_inputs_is_never_shared_out():
    batcher = Batcher(lambda: 1e9)
    future = batcher.submit(lambda network, batch: [batch.mean(axis=0, keepdims=True)], "a", np.eye(4)[:, None, None])
    assert np.array_equal(future.result(10)[0], np.eye(4)[:, None, None])


def test_a_call_that_fails_alone_raises_and_the_next_is_answered():
    batcher, network = Batcher(lambda: 1e9), Network(most_rows=0)
    network.released.set()
    assert isinstance(batcher.submit(network, *stills(1)[0]).exception(10), MemoryError)
    assert batcher.submit(answers, *stills(3)[2]).result(10)[1] == [200]


def test_the_thread_ends_with_its_batcher():
    thread = Batcher(lambda: 1e9)._thread
    gc.collect()
    thread.join(10)
    assert not thread.is_alive()


def test_a_shared_gpu_answers_only_those_who_have_its_key_and_ends_its_threads():
    bundle, threads_before = SimpleNamespace(weights_path="model.pt"), set(threading.enumerate())
    with shared(SimpleNamespace(device="cuda", runners={"model.pt": answers})) as gpu:
        with pytest.raises(AuthenticationError):
            replace(gpu, _key=b"another").runner(bundle, None)(*stills(1)[0])
        predict = gpu.runner(bundle, None)
        with ThreadPoolExecutor(8) as threads:
            sums = [outputs[1].item() for outputs in threads.map(lambda call: predict(*call), stills(50))]
        with pytest.raises(CalipersError, match="axis"):
            predict("outline", np.zeros(3))
        for connection in gpu._idle:
            connection.close()
    assert sums == list(range(0, 5000, 100))
    for thread in set(threading.enumerate()) - threads_before:
        thread.join(10)
        assert not thread.is_alive()
