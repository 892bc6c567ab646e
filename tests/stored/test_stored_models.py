"""Models stored by any release still open, and still give their answers."""

import gzip
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone

import sklearn_margins as sm
from sklearn_margins._estimators import base
from tests.stored.make_models import outputs, rows
from tests.stored.make_variants import answers


def read(pattern):
    paths = sorted(Path(__file__).parent.glob(pattern))
    return {path.name: pickle.loads(gzip.decompress(path.read_bytes())) for path in paths}


def entries(files):
    return [(file, key) for file in files for key in files[file]]


FILES, VARIANTS = read("format-*.gz"), read("variants-*.gz")
# Their best bounds are PAC-Bayesian, and have sharper forms than format 1 knew. One of those takes
# a tenth of δ from the bound that it extends.
SHARPENED = ("bayes point", "sparsified")


def is_old_svm(file, key):
    is_svm = key[0].removeprefix("nu ").startswith(("sv", "one", "cells", "bounded pipeline"))
    return is_svm and file.startswith(("format-1", "format-2"))


@pytest.mark.slow
@pytest.mark.parametrize(("file", "key"), entries(FILES), ids=str)
def test_a_stored_model_gives_its_answers(file, key):
    stored, expected = FILES[file][key]
    model = pickle.loads(stored)
    found = outputs(model, rows(key[1])[0][:5])
    for name, values in expected.items():
        if name == "certify" and is_old_svm(file, key):
            assert found[name] > values - 1e-9
        elif name == "certify" and file == "format-1.pickle.gz" and key[0] in SHARPENED:
            assert values / 2 < found[name] < 1.01 * values
        else:
            assert_allclose(found[name], values, rtol=1e-6, atol=1e-9, err_msg=name)
    assert model.get_params()  # a parameter added later needs a default for old state


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("format-1", "svc"),
        ("format-1", "svc linear"),
        ("format-2", "svc"),
        ("format-2", "bounded pipeline"),
        ("format-2-cells-and-svm", "nu svc"),
    ],
)
def test_an_old_classifier_is_proved_from_its_training_samples(file, name):
    model, bound = pickle.loads(FILES[f"{file}.pickle.gz"][name, 3][0]), sm.bound_stable_compression
    expected = sm.certify(clone(model).fit(*rows(3)), bounds=bound)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert "X_train" in str(sm.certify(each, bounds=bound).caveats)
        proved = sm.certify(each, bounds=bound, X_train=rows(3)[0])
        assert proved.rigorous
        assert proved.facts["n_kept"] == expected.facts["n_kept"]


@pytest.mark.parametrize("name", ["svr", "nu svr", "one class", "cells"])
def test_an_old_tube_or_boundary_or_cell_must_be_fitted_again(name):
    model = pickle.loads(FILES["format-2-cells-and-svm.pickle.gz"][name, 3][0])
    assert "Fit it again" in str(sm.certify(model).caveats)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator GridSearchCV")
@pytest.mark.parametrize(("file", "key"), entries(VARIANTS), ids=str)
def test_a_stored_variant_gives_its_answers(file, key):
    stored, form, expected = VARIANTS[file][key]
    loaded = pickle.loads(stored)
    assert repr(loaded)
    found = answers(loaded, form, n_classes=key[1])
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-6, atol=1e-9, err_msg=name)


def test_the_variants_are_stored_in_the_current_format():
    assert f"variants-{base.FORMAT_VERSION}.pickle.gz" in VARIANTS


def test_every_public_estimator_is_stored_in_the_current_format():
    files = read(f"format-{base.FORMAT_VERSION}[.-]*gz").values()
    current = {key: entry for file in files for key, entry in file.items()}
    public = {getattr(module, name) for module in (sm, sm.svm) for name in module.__all__}
    public -= {sm.svm.LinearSVC, sm.svm.LinearSVR}  # These are scikit-learn's own.
    estimators = {
        kind for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)
    }
    assert estimators <= {type(pickle.loads(stored)) for stored, _ in current.values()}


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(base, "FORMAT_VERSION", base.FORMAT_VERSION + 1)
        stored = pickle.dumps(sm.MaxMarginSVC().fit(*rows(2)))
    with pytest.raises(ValueError, match="Upgrade the package"):
        pickle.loads(stored)
