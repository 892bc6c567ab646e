"""The formulas against their definitions, in high precision. Roots must lie on the safe side."""

import mpmath as mp
import numpy as np
import pytest

from sklearn_margins import bounds

BILLION = 10**9


@pytest.fixture(autouse=True)
def _forty_digits():
    with mp.workdps(40):
        yield


def close(value):
    return pytest.approx(float(value), rel=1e-10, abs=0)


def assert_just_above_root(increasing, value):
    assert increasing(mp.mpf(value) * (1 - mp.mpf("1e-9"))) < 0
    assert value == 1 or increasing(mp.mpf(value)) >= 0


def log_binomial_cdf(n, k, p):
    term = total = mp.mpf(1)
    odds = (1 - p) / p
    for j in range(k, 0, -1):
        term *= odds * j / (n - j + 1)
        total += term
        if term < 1e-20 * total:
            break
    return mp.log(total * mp.binomial(n, k)) + k * mp.log(p) + (n - k) * mp.log1p(-p)


def kl(q, p):
    q = mp.mpf(q)
    return (q * mp.log(q / p) if q else 0) + (1 - q) * mp.log((1 - q) / (1 - p))


def sphere_area(n):
    """The integral of sin^(n-2) over [0, π]: the sphere's area, in units of its equator's."""
    return mp.beta(mp.mpf(n - 1) / 2, 0.5)


def log_cap(margin, n):
    margin = mp.mpf(margin)
    edge = mp.asin(margin)
    # Nearly all of a high-dimensional cap lies within a few of these widths of its edge.
    width = min(mp.tan(edge) / n, 1 / mp.sqrt(n)) / edge
    cuts = sorted({0, 1, *(max(0, 1 - width * 4**j) for j in range(4))})
    area = edge * mp.quad(lambda t: (mp.sin(edge * t) / margin) ** (n - 2), cuts)
    return (n - 2) * mp.log(margin) + mp.log(area / sphere_area(n))


def band(n, angle):
    cuts = sorted({0, angle, *(min(angle, 4**j / mp.sqrt(n)) for j in range(3))})
    return 2 * mp.quad(lambda t: mp.cos(t) ** (n - 2), cuts) / sphere_area(n)


@pytest.mark.parametrize("log_delta", [-1e-6, -3.0, -49.0, -60.0, -800.0, -1e4, -1e8])
@pytest.mark.parametrize(
    ("n", "k"),
    [(1, 0), (2, 1), (50, 49), (1000, 30), *((BILLION, k) for k in (0, 7, 38, 120, 10**5))],
)
def test_binomial_inverse(n, k, log_delta):
    value = bounds.binomial_inverse(n, k, log_delta=log_delta)
    assert_just_above_root(lambda p: log_delta - log_binomial_cdf(n, k, p), value)


@pytest.mark.slow
@pytest.mark.parametrize("log_delta", [-3.0, -1e4, -1e8])
def test_binomial_inverse_with_a_hundred_million_errors(log_delta):
    value = bounds.binomial_inverse(BILLION, 10**8, log_delta=log_delta)
    assert_just_above_root(lambda p: log_delta - log_binomial_cdf(BILLION, 10**8, p), value)


@pytest.mark.parametrize("c", [1e-18, 1e-9, 0.05, 3.0, 100.0])
@pytest.mark.parametrize("q", [0, 1e-320, 1e-12, 0.1, 0.5, 0.999999])
def test_kl_inverse(q, c):
    assert_just_above_root(lambda p: (kl(q, p) if p > q else 0) - c, bounds.kl_inverse(q, c))


@pytest.mark.parametrize(
    ("m", "d", "k"),
    [(1, 0, 0), (30, 29, 0), (500, 19, 4), (BILLION, 1, 2), (BILLION, 3 * 10**7, 1000)],
)
def test_compression(m, d, k):
    log_share = mp.log(mp.mpf(0.01) / (m * mp.binomial(m, d)))
    assert bounds.compression(m, d, delta=0.01) == close(-log_share / (m - d))
    value = bounds.compression(m, d, k, delta=0.01, sharp=True)
    assert_just_above_root(lambda p: log_share - log_binomial_cdf(m - d, k, p), value)


@pytest.mark.parametrize("delta", [0.99, 0.05, 1e-300])
@pytest.mark.parametrize(("m", "d"), [(1, 0), (2, 1), (40, 0), (40, 39), (300, 12), (300, 150)])
def test_stable_compression_solves_its_sum(m, d, delta):
    def excess(epsilon):
        total = mp.fsum(mp.binomial(j, d) * (1 - epsilon) ** (j - m) for j in range(d, m))
        return delta * total / (m * mp.binomial(m, d)) - 1

    assert_just_above_root(excess, bounds.stable_compression(m, d, delta=delta))


@pytest.mark.parametrize("d", [0, 3, 10**4, 10**7])
def test_stable_compression_of_a_billion(d):
    m = BILLION

    def excess(epsilon):
        tail = -mp.expm1(log_binomial_cdf(m, d, epsilon))
        return (
            0.05 * tail / (m * mp.binomial(m, d) * epsilon ** (d + 1) * (1 - epsilon) ** (m - d))
            - 1
        )

    assert_just_above_root(excess, bounds.stable_compression(m, d))


@pytest.mark.parametrize(("m", "log_mass"), [(1, 0), (50, -3.5), (BILLION, -1), (BILLION, -1e8)])
def test_version_space(m, log_mass):
    mass, delta = mp.exp(log_mass), mp.mpf(0.01)
    classical = mp.log(mp.e * m**2 / (mass * delta)) / m
    for sharp, epsilon in [(False, classical), (True, 1 - mp.root(delta * mass, m))]:
        options = {"delta": 0.01, "sharp": sharp}
        assert bounds.gibbs(m, log_mass, **options) == close(epsilon)
        assert bounds.posterior_vote(m, log_mass, **options) == close(2 * epsilon)
        assert bounds.center_of_mass(m, log_mass, **options) == close(mp.e * epsilon)
        most = 1 - mp.root(delta * mass / 7, m) if sharp else 7 * epsilon
        assert bounds.egalitarian(m, log_mass, 7, **options) == close(most)


@pytest.mark.slow
@pytest.mark.parametrize("margin", [1e-12, 0.05, 0.9, 1 - 1e-9, 1.0])
@pytest.mark.parametrize("n", [2, 3, 40, 785, BILLION, 10**20])
def test_cap_and_its_bound(n, margin):
    log_mass, m, delta = log_cap(margin, n), BILLION, mp.mpf(0.01)
    assert bounds.log_cap_mass(margin, n) == close(log_mass)
    classical = 2 * (n * mp.log(2 / mp.mpf(margin) ** 2) + mp.log(m**2 / delta) + 2) / m
    assert bounds.pac_bayes_margin(m, margin, n, delta=0.01) == close(classical)
    sharp = -2 * mp.expm1((mp.log(delta) + log_mass) / m)
    assert bounds.pac_bayes_margin(m, margin, n, delta=0.01, sharp=True) == close(sharp)


@pytest.mark.slow
@pytest.mark.parametrize("angle", [1e-12, 3e-5, 0.5, 1.57])
@pytest.mark.parametrize("n", [2, 3, 785, BILLION, 10**20])
def test_band_and_its_bound(n, angle):
    m, margin, delta = BILLION, angle / 2, mp.mpf(0.01)
    share, classical_share = band(n, angle), 1 - (1 - mp.sin(angle)) ** n
    assert bounds.band_share(n, angle, sharp=True) == close(share)
    assert bounds.band_share(n, angle) == close(classical_share)
    cost = n * mp.log(2 / mp.mpf(margin) ** 2) + mp.log(classical_share * m**2 / delta) + 2
    assert bounds.cummerbund(m, margin, n, angle, delta=0.01) == close(2 * cost / m)
    sharp = -2 * mp.expm1((mp.log(delta / share) + log_cap(margin, n)) / m)
    assert bounds.cummerbund(m, margin, n, angle, delta=0.01, sharp=True) == close(sharp)


def test_pac_bayes():
    margins = np.random.default_rng(0).normal(0.3, 0.2, 200).clip(-1, 1)
    q = mp.fsum(mp.ncdf(-6 * margin) for margin in margins.tolist()) / 200
    cost = (18 + mp.log(2 * mp.sqrt(200) / 0.01)) / 200
    for value in (
        bounds.pac_bayes(margins, scale=6, delta=0.01),
        bounds.pac_bayes_from_kl(200, float(q), 18, delta=0.01),
    ):
        assert_just_above_root(lambda p: kl(q, p) - cost, value / 2)


@pytest.mark.parametrize("m", range(1, 9))
def test_maurers_constant_holds_below_the_eight_points_that_he_assumes(m):
    # E exp(m kl) is this sum, whatever the true error.
    moment = sum(mp.binomial(m, k) * k**k * (m - k) ** (m - k) for k in range(m + 1)) / m**m
    paid = m * kl(0, mp.mpf(bounds.pac_bayes_from_kl(m, 0, 0, delta=0.5)) / 2) - mp.log(2)
    assert mp.log(moment) <= paid


@pytest.mark.parametrize(
    ("m", "margin"), [(1, 1.0), (5000, 0.7), (BILLION, 0.03), (BILLION, 3e-12)]
)
def test_covering(m, margin):
    radius = mp.mpf(margin) / 2
    bits = 36 / radius**2 * mp.log(2 * mp.ceil(4 / radius + 2) * 2 * m + 1, 2)
    assert bounds.log2_covering_number(2 * m, margin / 2) == close(bits)
    expected = 2 * (mp.ceil(bits) + mp.log(m / mp.mpf(0.01), 2)) / m
    assert bounds.covering(m, margin, delta=0.01) == close(expected)


def test_rademacher():
    margins = np.random.default_rng(0).normal(2, 1, 300).tolist()
    grid = [0.5, 1, 2, 4]
    expected = [
        mp.fsum(min(max(1 - margin / rho, 0), 1) for margin in margins) / 300
        + 2 * mp.sqrt(4000) / (rho * 300)
        + 3 * mp.sqrt(mp.log(8 / mp.mpf(0.01)) / 600)
        for rho in grid
    ]
    options = {"trace": 4000, "delta": 0.01}
    for rho, value in zip(grid, expected, strict=True):
        assert bounds.rademacher_at(margins, rho, grid_size=4, **options) == close(value)
    assert bounds.rademacher(margins, grid, **options) == close(min(expected))
