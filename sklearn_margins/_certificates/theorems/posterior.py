"""Bounds on classifiers drawn from the posterior, which the fitted one is not."""

from collections.abc import Callable

from ... import bounds
from ..._bayes_point.posterior import FittedPosterior
from ..certificate import DRAWS, MOST_DRAWS, VOTE
from .theorem import DELTA, Finding, Request, Theorem, add_up

_NOISY = "The classifiers drawn add fresh noise to f(x), as the model's likelihood does."
_EXACT_VOTE = (
    "It is about the vote of the exact posterior. predict_vote counts finitely many draws of a "
    "Markov chain, so it only approximates that vote, and is not covered."
)


def _from_evidence(
    posterior: FittedPosterior, request: Request, formula: Callable[[int, float, float, int], float]
) -> Finding:
    """Sum ``formula(m, log_mass, delta, n_problems)`` over the problems."""
    m, estimates = posterior.n_counted, posterior.log_evidence()
    # An unbiased estimate of a probability may exceed 1. Lowering it only loosens the bound.
    log_masses = [min(float(value), 0.0) for value in estimates]
    delta = request.delta / posterior.n_priors / len(log_masses)
    finding = add_up(
        [
            Finding(
                formula(m, log_mass, delta, len(log_masses)),
                {"n_samples": m, "log_mass": log_mass, "n_priors": int(posterior.n_priors)},
            )
            for log_mass in log_masses
        ]
    )
    notes = (*finding.notes, _NOISY) if any(posterior.noises) else finding.notes
    return finding._replace(caveats=posterior.caveats, notes=notes)


def _gibbs(posterior: FittedPosterior, request: Request) -> Finding:
    sharp = request.options["sharp"]
    return _from_evidence(
        posterior,
        request,
        lambda m, log_mass, delta, _: bounds.gibbs(m, log_mass, delta=delta, sharp=sharp),
    )


def _vote(posterior: FittedPosterior, request: Request) -> Finding:
    """With any number of classes, at least half of the draws err wherever their vote does."""
    sharp = request.options["sharp"]

    def formula(m: int, log_mass: float, delta: float, _: int) -> float:
        return bounds.posterior_vote(m, log_mass, delta=delta, sharp=sharp)

    finding = _from_evidence(posterior, request, formula)
    return finding._replace(notes=(_EXACT_VOTE, *finding.notes))


def _egalitarian(posterior: FittedPosterior, request: Request) -> Finding:
    eta, sharp = request.options["eta"], request.options["sharp"]

    def formula(m: int, log_mass: float, delta: float, n_problems: int) -> float:
        # The shares of draws that the problems leave out must add up to 1/η.
        return bounds.egalitarian(m, log_mass, eta * n_problems, delta=delta, sharp=sharp)

    finding = _from_evidence(posterior, request, formula)
    share = f"It covers a share of at least {1 - 1 / eta:.6g} of the draws."
    return finding._replace(facts=finding.facts | {"eta": eta}, notes=(share, *finding.notes))


GIBBS = Theorem("Gibbs", FittedPosterior, _gibbs, about=DRAWS)
POSTERIOR_VOTE = Theorem("posterior vote", FittedPosterior, _vote, about=VOTE)
EGALITARIAN = Theorem(
    "egalitarian",
    FittedPosterior,
    _egalitarian,
    about=MOST_DRAWS,
    options={"delta": DELTA, "sharp": False, "eta": 2.0},
)
