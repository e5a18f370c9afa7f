import gc
import subprocess
import sys
from itertools import count
from pathlib import Path

import jax
import numpy as np
import pytest

from rtmpt_jax.devices.batches import Batches, plan
from rtmpt_jax.devices.calls import Call, Common, Each, complete, result_of, run, together
from rtmpt_jax.devices.choice import open_cores
from rtmpt_jax.devices.pools import Resident, fetch, pick
from rtmpt_jax.devices.programs import Programs


def batches(width=4, capacity=8, memory=1e9):
    return Batches(Programs(jax.devices()[0]), width, capacity, memory)


def add(traces, values, amount, factor):
    traces.append(values.shape)
    return factor * values + amount, values.sum()


class Traces(list):
    __hash__ = object.__hash__
    __eq__ = object.__eq__


def adding(traces, number, turns):
    """Three chains of two numbers each, which stay on the device."""
    values, sums = np.arange(6.0).reshape(3, 2) + 100 * number, None
    for _ in range(turns):
        call = Call(add, traces, (Each(values), float(number), Common(1)), keep=1, cost=1 + number)
        values, sums = yield from result_of(call)
    return number, fetch(values), sums


def test_each_work_gets_its_own_results_however_long_it_runs():
    traces, device, turns = Traces(), batches(), [1, 2, 7, 3, 3, 3, 1, 20, 2, 2, 5]
    results = list(complete(device, (adding(traces, *own) for own in enumerate(turns))))
    assert results[-1][0] == 7  # the slow one holds up no other
    assert len(traces) == 2  # a wide batch and a narrow one
    with open_cores() as cpu:
        for number, values, sums in results:
            expected = np.arange(6.0).reshape(3, 2) + (100 + turns[number]) * number
            np.testing.assert_array_equal(values, expected)
            np.testing.assert_array_equal(sums, (expected - number).sum(1))
            on_cores = run(cpu, adding(traces, number, turns[number]))
            np.testing.assert_array_equal(on_cores[1], values)


def test_finished_works_make_room_and_free_their_rows():
    device, begun, traces = batches(), count(1), Traces()

    def works():
        for number in range(200):
            assert next(begun) - len(done) <= device.capacity
            yield adding(traces, number, 3)

    done = []
    for result in complete(device, works()):
        done.append(result)
    gc.collect()
    (pool,) = device._pools.values()
    assert len(done) == 200
    assert len(pool.free) == pool.size <= 4 * device.capacity


def test_picks_stay_on_the_device():
    device, traces = batches(), Traces()
    arrays = [np.arange(6.0).reshape(3, 2) + 10 * i for i in range(3)]
    calls = [Call(add, traces, (Each(x), 0.0, Common(1)), keep=1) for x in arrays]
    held = [values for values, _ in run(device, together(list(map(result_of, calls))))]
    index = np.array([2, 0, 2]), np.array([1, 1, 0])
    picked = pick(held, *index)
    del held
    run(device, adding(traces, 9, 4))  # which would overwrite rows that were free
    assert isinstance(picked, Resident)
    np.testing.assert_array_equal(fetch(picked), pick(arrays, *index))
    np.testing.assert_array_equal(fetch(picked), [[22, 23], [2, 3], [20, 21]])


def test_each_of_several_devices_keeps_its_own_works():
    code = """
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 2)
from tests.devices.test_batches import Batches, Programs, Traces, adding, run
traces = Traces()
for device in jax.devices("cpu") * 2:
    own = Batches(Programs(device), 2, 2, 1e9)
    assert run(own, adding(traces, 1, 3))[1][0, 0] == 103
    assert [pool.arrays.devices() for pool in own._pools.values()] == [{device}]
"""
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0
    )


def outer(_, x):
    return jax.numpy.sort(x[:, None] * x, axis=0).sum()


def test_a_step_that_would_not_fit_gets_narrower_batches(monkeypatch):
    device, widths, run_batch = batches(16, 16, memory=5e6), [], Batches.run_batch

    def noted(device, requests, static, arguments, expected):
        widths.append(len(arguments[0]))
        run_batch(device, requests, static, arguments, expected)

    monkeypatch.setattr(Batches, "run_batch", noted)
    results = device.answer([Call(outer, None, (np.full(300, float(i)),)) for i in range(16)])
    assert results == [(300 * i) ** 2 for i in range(16)]
    assert 1 < max(widths) <= 4  # each call needs 0.72 MB


@pytest.mark.parametrize(
    ("costs", "widths"),
    [
        ([1.0] * 500, [256, 256]),
        ([1.0] * 3, [8]),
        ([50.0] * 2 + [1.0] * 250, [8, 256]),
        ([1.0] * 260, [256, 8]),
    ],
)
def test_a_few_calls_and_costly_ones_get_narrow_batches(costs, widths):
    assert sorted(plan(costs, 256, 8)) == sorted(widths)
    assert costs[0] == costs[-1] or plan(costs, 256, 8)[0] == 8
