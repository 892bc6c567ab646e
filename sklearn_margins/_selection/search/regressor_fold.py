"""A trial of ``SVRCV``. Its fits share one matrix. Starting each from the last saves nothing."""

from collections.abc import Iterator
from dataclasses import replace

from ..._core.data import read_weighted_samples
from ..._core.evidence import Fit
from ..._core.model import FittedModel
from ..._core.setup import using_setup
from ..._estimators.base import install_fit
from ..._estimators.svr import SVR
from ..._runtime.memory import MEGABYTE
from ..._runtime.notices import gathering_warnings
from ..._svm.options import RegionOptions
from ..._svm.region.train import train
from .trials import Outcome, Search, Trial, pass_on


class RegressorFold:
    def __init__(self, search: Search, trial: Trial) -> None:
        self.search, self.trial = search, trial
        self.model = SVR(**search.params | trial.params)
        options = RegionOptions.of(self.model, fit_intercept=True)
        self.options = replace(options, cache_size=search.cache_bytes / MEGABYTE)
        with using_setup(self.model, search.setup.among(trial.train)):
            samples = search.rows(trial.train, trial.train)
            self.data = read_weighted_samples(self.model, options, *samples)

    def outcome(self) -> Outcome:
        X_test = self.search.rows(self.trial.test, self.trial.train)[0]
        score, scores = self.search.scoring_of(self.trial, X_test), []
        with gathering_warnings() as notices:
            for C, fit in zip(self.trial.Cs, self._fits(), strict=True):
                evidence = self.search.marked(fit.model.kernel, fit.evidence)
                install_fit(self.model.set_params(C=C), fit._replace(evidence=evidence))
                scores.append(score(self.model))
        pass_on(notices)
        return Outcome(scores)

    def last_model(self) -> FittedModel:
        *_, fit = self._fits()
        return fit.model

    def _fits(self) -> Iterator[Fit]:
        data, options = self.data, self.options
        everyone = self.search.matrix(data.resolve(options.unresolved_kernel, options.gamma))
        matrix = everyone.restrict(self.trial.train[data.rows], data.X)
        for C in self.trial.Cs:
            yield train(data, replace(options, C=C), matrix, self.search.checked)
