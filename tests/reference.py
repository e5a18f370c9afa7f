"""Equation 3 of Klauer & Kellen (2018) as printed, with enough digits to survive any tie."""

import mpmath as mp

DIGITS = 400


def _terms(rt, rates, mean, sd):
    rates = [mp.mpf(rate) * (1 + i * mp.mpf(10) ** -40) for i, rate in enumerate(rates)]
    for i, rate in enumerate(rates):
        weight = mp.fprod(other / (other - rate) for j, other in enumerate(rates) if j != i)
        inside = mp.ncdf((rt - mean) / sd - rate * sd) - mp.ncdf(-mean / sd - rate * sd)
        yield rate, weight * mp.exp(rate * (mean - rt) + (rate * sd) ** 2 / 2) * inside


def log_density(rt, rates, mean, sd):
    with mp.workdps(DIGITS):
        rt, mean, sd = map(mp.mpf, (rt, mean, sd))
        value = mp.fsum(rate * term for rate, term in _terms(rt, rates, mean, sd))
        return mp.log((value if len(rates) else mp.npdf(rt, mean, sd)) / mp.ncdf(mean / sd))


def log_cdf(rt, rates, mean, sd):
    with mp.workdps(DIGITS):
        rt, mean, sd = map(mp.mpf, (rt, mean, sd))
        motor = mp.ncdf((rt - mean) / sd) - mp.ncdf(-mean / sd)
        unfinished = mp.fsum(term for _, term in _terms(rt, rates, mean, sd))
        return mp.log((motor - unfinished) / mp.ncdf(mean / sd))


def gradient(function, rt, rates, mean, sd):
    """By differences, in the order rt, rates, mean, sd."""
    with mp.workdps(DIGITS):
        point, step = [mp.mpf(x) for x in (rt, *rates, mean, sd)], mp.mpf(10) ** -20

        def at(x):
            return function(x[0], x[1:-2], x[-2], x[-1])

        base = at(point)
        moved = ([x + step * (i == j) for j, x in enumerate(point)] for i in range(len(point)))
        return [float((at(x) - base) / step) for x in moved]
