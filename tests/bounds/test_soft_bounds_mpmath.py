"""The bounds that allow training errors, against their definitions in high precision."""

import mpmath as mp
import numpy as np
import pytest

from sklearn_margins import bounds
from sklearn_margins._certificates.theorems.gaussians import gibbs_error
from sklearn_margins.bounds._hypergeometric import least_count

DELTA = mp.mpf("0.05")
FEW = np.array([-0.2, 0.0, 0.01, 0.3, *np.linspace(0.6, 0.9, 36)])
MANY = np.array([-0.1] * 3 + [0.02] * 2 + [0.8] * 995)


@pytest.fixture(autouse=True)
def _thirty_digits():
    with mp.workdps(30):
        yield


def first(is_enough, low, high):
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def count(k, m, u, chance):
    def is_rare(marked):
        ways = sum(mp.binomial(m, j) * mp.binomial(u, marked - j) for j in range(k + 1))
        return ways / mp.binomial(m + u, marked) <= chance

    return first(is_rare, k, k + u + 1)


def cap(margin, n):
    return mp.betainc(mp.mpf(n - 1) / 2, 0.5, 0, mp.mpf(margin) ** 2, regularized=True) / 2


def soft_margin(margins, n, delta):
    m = len(margins)

    def limit(k):
        q, c = mp.mpf(k) / m, mp.log(2 * mp.sqrt(m) / delta / cap(margins[k], n)) / m

        def is_far(step):
            p = mp.mpf(step) / 2**40
            return q * mp.log(q / p) + (1 - q) * mp.log((1 - q) / (1 - p)) >= c

        return first(is_far, int(q * 2**40), 2**40) / 2**40

    return 2 * min(limit(k) for k in range(len(margins)) if margins[k] > 0)


@pytest.mark.parametrize(
    ("k", "m", "u", "cost"),
    [(0, 9, 4, 2), (3, 9, 4, 50), (40, 60_000, 500, 900), (99, 700, 9000, 7)],
)
def test_least_count(k, m, u, cost):
    assert least_count(k, m, u, cost) == count(k, m, u, mp.exp(-cost))


def test_soft_margin_and_sparse_margin():
    assert bounds.pac_bayes_soft_margin(FEW, 3) == pytest.approx(soft_margin(FEW, 3, DELTA), 1e-9)
    expected = soft_margin(FEW, 6, DELTA / 42 / mp.binomial(42, 2))
    assert bounds.sparse_margin(FEW, 2, n_setup=3) == pytest.approx(expected, 1e-9)
    assert bounds.pac_bayes_soft_margin([0, -1], 3) == 2


@pytest.mark.slow
def test_transductive():
    fewest = min(
        count(k, 40, 70, DELTA * cap(FEW[k], 4) / (5 * (k + 1) * (k + 2))) for k in range(2, 40)
    )
    value = bounds.transductive(FEW, 4, 70, n_disagreements=3, grid_size=5)
    assert value == (3 + 2 * fewest - 2) / 70


def covering(levels, volumes, delta):
    m, values = len(MANY), []
    slabs = [(x, mp.log(mp.erf(x / mp.sqrt(2)))) for x in mp.linspace(0.05, 8, 160)]
    for k in 3, 5:
        r = max(r for r in levels if np.sum(r >= MANY) == k)
        log_cover = min(
            volume + 8 * x**2 / r**2 / (1 + t) - 2 * m * mass
            for t, volume in volumes.items()
            for x, mass in slabs
        )
        chance = delta * mp.exp(-log_cover) / (2 * 40 * (k + 1) * (k + 2))
        values.append((count(k, m, m, chance) - k) / m)
    return min(values)


def test_soft_covering():
    levels = [1e-9, *np.geomspace(1000**-0.5, 1, 40)]
    # The first stands in for a level with a count of 3, which the grid lacks. It cannot win.
    assert bounds.soft_covering(MANY) == covering(levels, {0: 0}, DELTA) < 1


@pytest.mark.parametrize("spectrum", [[999, 1], [1.0] * 1000])
def test_empirical_covering(spectrum):
    a, volumes = mp.log(30 / DELTA), {0: 0}
    b = a + mp.log(2)
    for t in (10**power for power in range(9)):
        z = sum(mp.log(1 + t * value) for value in spectrum) / mp.log(1 + t)
        mean = (mp.sqrt(a / 2) + mp.sqrt(z + a / 2)) ** 2
        volumes[t] = mp.log(1 + t) / 2 * (2 * mean + mp.sqrt(4 * mean * b) + 2 * b / 3)
    expected = covering(np.geomspace(1e-4, 1, 40), volumes, DELTA / 30)
    assert bounds.empirical_covering(MANY, spectrum) == expected < 1


@pytest.mark.parametrize("m", [10, 3000, 10**6])
@pytest.mark.parametrize("margin", [1e-3, 0.05, 0.3, 1])
def test_the_classical_forms_are_never_the_lower(m, margin):
    margins = np.full(m, float(margin))
    assert bounds.soft_covering(margins) <= bounds.covering(m, margin)
    sharp = bounds.pac_bayes_margin(m, margin, 3, delta=0.045, sharp=True)
    assert sharp <= bounds.pac_bayes_margin(m, margin, 3)


@pytest.mark.slow
@pytest.mark.parametrize(("leads", "n"), [([1.0, -0.5, 3.0], 1), ([0.0], 1000), ([4.0], 1000)])
def test_the_chance_that_a_rival_class_wins(leads, n):
    def density(z):
        return mp.npdf(z) * mp.fprod(mp.ncdf(z + lead) ** n for lead in leads)

    exact = 1 - mp.quad(density, mp.linspace(-9, 9, 10))
    assert 0 <= gibbs_error(np.array([leads * n])) - exact < 2e-9
