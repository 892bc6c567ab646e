"""Work on a real Dask cluster of two processes."""

import os
import time

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context, get_config
from sklearn.datasets import load_iris, make_classification
from sklearn.model_selection import GridSearchCV

from sklearn_margins import BayesPointClassifier, MaxMarginSVC, MaxMarginSVCCV
from sklearn_margins._runtime.cluster import distribute

pytestmark = pytest.mark.slow

dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")

LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
#: Seconds after which a deadlock fails its test.
PATIENCE = 120


@pytest.fixture(scope="module")
def client():
    with (
        # Otherwise a worker that two tests kill, 15 seconds apart, is retired as it restarts.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(n_workers=2, **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    client.wait_for_workers(2)
    return lambda **options: joblib.parallel_config(backend="dask", client=client, **options)


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    ("model", "n_classes", "n_tasks"),
    [
        (MaxMarginSVC(probability=True, random_state=0), 4, 6),
        (MaxMarginSVCCV(Cs=2, gammas=2, cv=3), 2, 6),
        (
            BayesPointClassifier(
                solver="billiard", noise=0.5, n_chains=3, n_draws=30, random_state=0
            ),
            2,
            3,
        ),
    ],
    ids=["pairs", "folds", "chains"],
)
def test_results_equal_the_local_ones(client, on_cluster, monkeypatch, model, n_classes, n_tasks):
    X, y = make_classification(
        250 * n_classes, 8, n_informative=5, n_classes=n_classes, random_state=0
    )
    local, before = model.fit(X, y).decision_function(X), tasks_run(client)
    scatter, sent = client.scatter, []
    monkeypatch.setattr(client, "scatter", lambda *a, **k: sent.append(1) or scatter(*a, **k))
    with on_cluster():
        model.fit(X, y)
    assert_array_equal(model.decision_function(X), local)
    assert tasks_run(client) - before == n_tasks
    assert len(sent) == 1


def test_a_grid_search_over_three_classes_sends_only_its_own_tasks(client, on_cluster):
    """With one fit at a time a worker stays free, so that a fault fails and does not hang."""
    search = GridSearchCV(MaxMarginSVC(), {"C": [1]}, cv=2, refit=False, pre_dispatch=1)
    before = tasks_run(client)
    with on_cluster():
        search.fit(*load_iris(return_X_y=True))
    assert tasks_run(client) - before == 2


def test_a_task_does_its_own_work(client):
    def task():
        with joblib.parallel_config(backend="dask"):
            return distribute(lambda *_: os.getpid(), None, range(4)), os.getpid()

    before = tasks_run(client)
    places, own = client.submit(task).result(PATIENCE)
    assert places == [own] * 4
    assert tasks_run(client) - before == 1


@pytest.mark.parametrize("restriction", ["address", "name", "resources"])
def test_tasks_and_data_keep_to_the_chosen_worker(client, on_cluster, restriction):
    names = client.run(lambda dask_worker: dask_worker.name)
    address = max(names)

    async def equip(dask_worker):
        await dask_worker.set_resources(licence=1)

    def holders(_):
        held = client.who_has()
        seen.update(*(held[key] for key in held if "Parcel" in str(key) and key not in earlier))

    client.run(equip, workers=[address])
    options = {
        "address": {"workers": address},
        "name": {"workers": [names[address]]},
        "resources": {"resources": {"licence": 1}},
    }
    seen, earlier = set(), set(client.who_has())
    with on_cluster(**options[restriction]):
        places = distribute(lambda *_: distributed.get_worker().address, 0, range(6), None, holders)
    assert set(places) == seen == {address}


def test_an_adaptive_cluster_is_woken():
    with (
        distributed.LocalCluster(n_workers=0, **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False, timeout=5) as client,
    ):
        impatient = joblib.parallel_config("dask", client=client, wait_for_workers_timeout=0.1)
        with impatient, pytest.raises(TimeoutError, match="wait_for_workers_timeout"):
            distribute(pow, 2, range(3))
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        with joblib.parallel_config("dask", client=client, wait_for_workers_timeout=PATIENCE):
            assert distribute(pow, 2, range(3)) == [1, 2, 4]


def test_data_are_sent_again_if_a_worker_leaves_as_they_go(client, on_cluster, monkeypatch):
    def fail_once(*arguments, **options):
        monkeypatch.undo()
        raise TimeoutError("No valid workers found")

    monkeypatch.setattr(client, "scatter", fail_once)
    with on_cluster():
        assert distribute(pow, 2, range(3)) == [1, 2, 4]


def test_tasks_have_the_settings_of_the_caller(on_cluster):
    def settings(shared, item):
        return get_config()["working_memory"], np.geterr()["under"]

    with on_cluster(), config_context(working_memory=7), np.errstate(under="raise"):
        assert distribute(settings, None, range(2)) == [(7, "raise")] * 2


def test_errors_come_back(on_cluster):
    with on_cluster(), pytest.raises(ValueError, match="not separable"):
        MaxMarginSVC(kernel="linear", C=float("inf")).fit([[0], [1], [2]] * 2, [0, 1, 0, 2, 2, 2])


def test_a_worker_killed_mid_run(on_cluster, tmp_path):
    X, y = make_classification(300, 8, n_informative=5, random_state=0)
    home, flag = os.getpid(), str(tmp_path / "killed")

    def scorer(model, X, y):
        if os.getpid() != home and model.C > 1:
            try:
                os.mkdir(flag)
                os._exit(1)
            except FileExistsError:
                pass
        return model.score(X, y)

    search = MaxMarginSVCCV(Cs=2, gammas=3, scoring=scorer)
    local = search.fit(X, y).cv_results_["mean_test_score"]
    with on_cluster():
        search.fit(X, y)
    assert os.path.exists(flag)
    assert_array_equal(search.cv_results_["mean_test_score"], local)


def test_data_lost_with_every_worker_are_sent_again(on_cluster, tmp_path):
    def task(folder, item):
        if len(os.listdir(folder)) < 2:
            os.mkdir(os.path.join(folder, str(os.getpid())))
            time.sleep(0.3)
            os._exit(1)
        return item * item

    with on_cluster():
        assert distribute(task, str(tmp_path), range(8)) == [item * item for item in range(8)]
