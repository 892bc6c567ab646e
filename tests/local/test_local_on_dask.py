"""``LocalClassifier`` on Dask collections gives the model that it gives in memory."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel

import sklearn_margins as sm
from sklearn_margins.exceptions import NotEnoughMemoryError

pytestmark = pytest.mark.slow

dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

X, y = make_blobs(3000, 3, centers=3, cluster_std=4.0, random_state=0)
WEIGHTS = np.arange(3000) % 4 / 2
COLUMNS = ["a", "b", "c"]
TABLE = pd.DataFrame(X, columns=COLUMNS).assign(label=np.array(["x", "y", "z"])[y], weight=WEIGHTS)


def local(**params):
    return sm.LocalClassifier(sm.MaxMarginSVC(**params), cell_size=300)


@pytest.fixture
def parquet(tmp_path):
    dd.from_pandas(TABLE, npartitions=5).to_parquet(tmp_path / "table")
    return dd.read_parquet(tmp_path / "table")


class TestOnCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with distributed.Client(n_workers=2, **options) as client:
            yield client

    def test_parquet_files(self, client, parquet):
        expected = local(probability=True).fit(TABLE[COLUMNS], TABLE.label, TABLE.weight)
        model = local(probability=True).fit(parquet[COLUMNS], parquet.label, parquet.weight)
        assert b"dask" not in pickle.dumps(model)
        assert_array_equal(model.predict(parquet[COLUMNS]), expected.predict(TABLE[COLUMNS]))
        for method in "decision_function", "predict_proba", "predict_log_proba", "apply":
            lazy = getattr(model, method)(parquet[COLUMNS])
            assert isinstance(lazy, da.Array)
            assert_allclose(lazy.compute(), getattr(expected, method)(TABLE[COLUMNS]), atol=1e-12)
        score = expected.score(TABLE[COLUMNS], TABLE.label, TABLE.weight)
        assert model.score(parquet[COLUMNS], parquet.label, parquet.weight) == pytest.approx(score)

    def test_a_worker_killed_in_mid_fit(self, client, parquet, tmp_path):
        home, flag = os.getpid(), str(tmp_path / "killed")

        def kernel(A, B):
            if os.getpid() != home and not os.path.exists(flag):
                os.makedirs(flag, exist_ok=True)
                os._exit(1)
            return rbf_kernel(A, B, gamma=0.05)

        model = local(kernel=kernel).fit(parquet[COLUMNS], parquet.label)
        assert os.path.exists(flag)
        expected = local(kernel=kernel).fit(TABLE[COLUMNS], TABLE.label)
        new = TABLE[COLUMNS] + 0.5
        assert_array_equal(model.decision_function(new), expected.decision_function(new))

    def test_a_fit_on_each_thread_of_the_cluster(self, client):
        def fit(samples, labels):
            lazy = da.from_array(samples, (700, 3))
            return sm.LocalClassifier(cell_size=300).fit(lazy, labels).cell_sizes_

        tasks = [
            client.submit(fit, X, y, workers=[address], pure=False) for address in client.nthreads()
        ]
        for task in tasks:
            assert_array_equal(task.result(timeout=120), local().fit(X, y).cell_sizes_)

    def test_a_client_that_is_not_the_default_shuffles_through_the_network(self, client):
        """Dask's setting here is the one that it falls back on if there is no default client."""
        with (
            distributed.Client(client.scheduler.address, set_as_default=False) as other,
            dask.config.set({"scheduler": other, "dataframe.shuffle.method": "disk"}),
            distributed.get_task_stream(other) as stream,
        ):
            model = local().fit(da.from_array(X, (700, 3)), y)
        assert any("p2p" in str(task["key"]) for task in stream.data)
        assert_array_equal(model.cell_sizes_, local().fit(X, y).cell_sizes_)

    def test_a_bad_value_comes_back_as_its_error(self, client):
        model, damaged = local(), np.where(np.arange(3000)[:, None] == 2500, np.nan, X)
        with pytest.raises(ValueError, match="NaN"):
            model.fit(da.from_array(damaged, 700), y)
        assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("X_lazy", "y_lazy"),
    [
        (da.from_array(X, (700, 2)), da.from_array(y, 700)),
        (da.from_array(X, ((1000, 0, 2000), 3)), da.from_array(y, 450)),
        (da.from_array(X, 700), y.tolist()),
        (da.from_array(X, 700)[da.ones(3000, chunks=700) > 0], dd.from_array(y, 1100)),
        (X, da.from_array(y, 700)),
    ],
    ids=["columns in blocks", "other blocks", "y in memory", "unknown lengths", "X in memory"],
)
def test_layouts_of_arrays(X_lazy, y_lazy):
    model, expected = local().fit(X_lazy, y_lazy), local().fit(X, y)
    assert_array_equal(model.decision_function(X), expected.decision_function(X))
    assert_array_equal(model.predict(X_lazy), expected.predict(X))
    assert sm.certify(model).bound == sm.certify(expected).bound


def test_sparse_blocks():
    sparse = sp.csr_matrix(np.where(X > 0, X, 0))
    lazy = da.from_array(sparse.toarray(), (700, 3)).map_blocks(sp.csr_matrix)
    values = local().fit(lazy, y).decision_function(lazy).compute()
    assert_allclose(values, local().fit(sparse, y).decision_function(sparse), atol=1e-12)


def test_a_filtered_table_that_makes_one_cell(parquet):
    lazy, table = parquet[parquet.a > 11], TABLE[TABLE.a > 11]
    model = local().fit(lazy[COLUMNS], lazy.label)
    inner = sm.MaxMarginSVC().fit(table[COLUMNS], table.label)
    assert_array_equal(model.estimator_.dual_coef_, inner.dual_coef_)


def test_mismatches_are_refused(parquet):
    with pytest.raises(ValueError, match="y has 2999 samples"):
        local().fit(parquet[COLUMNS], y[1:])
    model = local().fit(parquet[COLUMNS], y)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(parquet[COLUMNS[::-1]])


def test_a_held_out_certificate_says_what_it_could_not_check():
    model = local().fit(da.from_array(X[:2000], 700), y[:2000])
    certificate = sm.certify(model, X[2000:], y[2000:])
    assert (
        certificate.bound == sm.certify(local().fit(X[:2000], y[:2000]), X[2000:], y[2000:]).bound
    )
    assert "Dask collection" in str(certificate)
    assert sm.certify(model, X[:1000], y[:1000]).theorem == "stable compression"
    lazy = sm.certify(model, da.from_array(X[2000:], 300), da.from_array(y[2000:], 300))
    assert lazy.bound == certificate.bound


@pytest.mark.parametrize(
    "kind",
    [sm.MaxMarginSVC, sm.MaxMarginSVCCV, sm.KernelPerceptronClassifier, sm.BayesPointClassifier],
)
def test_exact_estimators_refuse_a_huge_collection(kind):
    with pytest.raises(NotEnoughMemoryError, match="Use LocalClassifier"):
        kind().fit(da.zeros((10**11, 20), chunks=(10**9, 20)), da.zeros(10**11, chunks=10**9))


def test_an_exact_estimator_gathers_a_small_collection(parquet):
    model = sm.MaxMarginSVC().fit(parquet[COLUMNS], parquet.label)
    expected = sm.MaxMarginSVC().fit(TABLE[COLUMNS], TABLE.label)
    assert_array_equal(model.dual_coef_, expected.dual_coef_)


@pytest.mark.parametrize("cell_size", [300, 4000])
def test_training_rows_in_a_collection_are_not_taken_for_held_out_ones(cell_size):
    train, new = (dd.from_pandas(part, npartitions=7) for part in (TABLE[:2000], TABLE[2000:]))
    model = local().set_params(cell_size=cell_size).fit(train[COLUMNS], train.label)
    only = {"bounds": sm.bound_test_set}
    assert not sm.certify(model, train[COLUMNS], train.label, **only).rigorous
    expected = sm.certify(model, TABLE[COLUMNS][2000:], TABLE.label[2000:], **only)
    found = sm.certify(model, new[COLUMNS], new.label, **only)
    assert (found.bound, found.rigorous) == (expected.bound, True)
    assert sm.neg_error(model, new[COLUMNS], new.label) == -expected.estimate


def test_labels_in_two_columns_are_refused_however_they_are_chunked():
    with pytest.raises(ValueError, match="y should be a 1d array"):
        local().fit(da.from_array(X, (700, 3)), da.from_array(np.c_[y, y], (1000, 2)))
