import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import fisherform as ff

import examples
from processes import ctrl_c_after

ONLINE = ff.GradientDescent(0.01, batch_size=1)


@pytest.fixture
def task(rng):
    return ff.TeacherStudent(examples.network(rng, 3, 2), ff.Gaussian(1), 0.05)


@contextmanager
def dask_cluster():
    from distributed import Client

    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        yield client.get_executor()


def process_pool():
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("make_executor", [ThreadPoolExecutor, process_pool, dask_cluster])
@pytest.mark.filterwarnings("ignore:1 of 4 runs stopped early")
def test_executors_give_the_results_of_a_series(rng, task, make_executor):
    net = examples.network(rng, 3, 2)
    starts = [net, net, examples.network(rng, 3, 5), examples.network(rng, 4, 2)]
    series = ff.sweep(starts, task, ONLINE, 500, seed=3)
    with make_executor() as executor:
        runs = ff.sweep(starts, task, ONLINE, 500, seed=3, executor=executor)
    for i in [0, 1, 3]:
        assert np.array_equal(runs[i].parameters, series[i].parameters)
    assert not np.array_equal(runs[0].parameters, runs[1].parameters)
    assert runs[2].stop_reason == "failed"
    assert "shapes do not match" in str(runs[2].error)


def test_a_run_depends_only_on_the_seed_and_its_index(rng, task):
    net, other = (examples.network(rng, 3, 2) for _ in range(2))
    run = ff.sweep([net] * 2, task, ONLINE, 100, seed=3)[1]
    again = ff.sweep([other, net, other], task, ONLINE, 100, seed=3)[1]
    assert np.array_equal(run.parameters, again.parameters)
    assert np.array_equal(
        run.parameters, ff.train(net, task, ONLINE, 100, seed=run.seed).parameters
    )


def test_ten_thousand_final_states_are_small(rng, task):
    runs = ff.sweep([examples.network(rng, 3, 2)] * 10_000, task, ONLINE, 50, record="final")
    assert len({run.loss[0] for run in runs}) == 10_000
    assert len(pickle.dumps(runs)) < 10**7


def test_ctrl_c_keeps_the_finished_runs(rng, task):
    with ctrl_c_after(0.5), pytest.warns(ff.EarlyStopWarning):
        runs = ff.sweep([examples.network(rng, 3, 2)] * 2000, task, ONLINE, 100_000, record="final")
    assert (runs[0].stop_reason, runs[-1].stop_reason) == ("completed", "interrupted")


@pytest.mark.parametrize("make_executor", [ThreadPoolExecutor, process_pool])
@pytest.mark.parametrize("batch_size", [1, 10**12])
def test_ctrl_c_stops_the_workers_and_keeps_their_records(rng, task, make_executor, batch_size):
    starts, optimizer = [examples.network(rng, 3, 2)] * 8, ff.GradientDescent(0.01, batch_size)
    # Leaving this block waits for the workers, whose runs would take days.
    with make_executor() as executor:
        ff.sweep(starts, task, ONLINE, 1, executor=executor)
        with ctrl_c_after(1), pytest.warns(ff.EarlyStopWarning, match="8 interrupted"):
            runs = ff.sweep(starts, task, optimizer, 10**12, executor=executor)
    assert runs[0].steps[0] == 0


def test_what_is_wrong_for_every_run_raises_once(rng, task):
    with pytest.raises(ValueError, match="free"):
        ff.sweep([examples.network(rng, 3, 2)] * 5, task, ONLINE, 10, free=[True] * 2)
    with pytest.raises(ValueError, match="shapes do not match"):
        ff.sweep([examples.network(rng, 3, 5)] * 5, task, ONLINE, 10)


def test_a_sweep_warns_once_of_all_early_stops(rng, task):
    with pytest.warns(ff.EarlyStopWarning, match="3 of 3 runs .* 3 diverged") as caught:
        ff.sweep([examples.network(rng, 3, 2)] * 3, task, ff.GradientDescent(50), 1000)
    assert len(caught) == 1
