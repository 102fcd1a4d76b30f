"""How the score goes with clinical variables and with other scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import gammaln

from slideline.stats.cox import MAX_LEVELS, is_number, levels_of
from slideline.stats.groups import HIGH, LOW

MAX_NUMERIC_LEVELS = 5
MAX_EXACT_TABLES = 2_000_000
SAMPLED_TABLES = 100_000


@dataclass(frozen=True, slots=True)
class Characteristic:
    variable: str
    counts: dict[str, tuple[int, int]]
    """Low and high patients at each level."""
    missing: tuple[int, int]
    test: str | None
    p: float | None


@dataclass(frozen=True, slots=True)
class Correlation:
    score: str
    n: int
    pearson_r: float | None
    pearson_p: float | None
    spearman_rho: float | None
    spearman_p: float | None


def tabulate(variable: pd.Series, groups: pd.Series, split: float | None = None) -> Characteristic:
    """Count a variable's levels in the low and high groups. A measurement is divided at `split`, or its median."""
    if is_number(variable):
        if split is None and variable.nunique() <= MAX_NUMERIC_LEVELS:
            variable = variable.map("{:g}".format, na_action="ignore")
        else:
            split = variable.median() if split is None else split
            variable = pd.cut(variable, [-np.inf, split, np.inf], labels=[f"≤{split:g}", f">{split:g}"])

    def count(patients: pd.Series) -> tuple[int, int]:
        return int((patients & (groups == LOW)).sum()), int((patients & (groups == HIGH)).sum())

    levels = levels_of(variable)
    if len(levels) > MAX_LEVELS:
        return Characteristic(
            variable.name, {f"{len(levels)} categories": count(variable.notna())}, count(variable.isna()), None, None
        )
    counts = {level: count(variable == level) for level in levels}
    return Characteristic(
        variable.name, counts, count(variable.isna()), *independence_test(np.array(list(counts.values())))
    )


def independence_test(counts: np.ndarray) -> tuple[str | None, float | None]:
    """Test a k×2 table by Fisher if any expected count is under 5, or else by chi-square, with Yates for 2×2."""
    if len(counts) < 2 or not counts.sum(axis=0).all():
        return None, None
    if stats.contingency.expected_freq(counts).min() >= 5:
        return "chi-square", float(stats.chi2_contingency(counts).pvalue)
    if len(counts) == 2:
        return "Fisher's exact", float(stats.fisher_exact(counts).pvalue)
    if np.prod(np.sort(counts.sum(axis=1))[:-1] + 1.0) <= MAX_EXACT_TABLES:
        return "Fisher's exact", _freeman_halton(counts)
    sampling = stats.MonteCarloMethod(n_resamples=SAMPLED_TABLES, rng=np.random.default_rng(0))
    return "Fisher's, sampled", float(stats.fisher_exact(counts, method=sampling).pvalue)


def _freeman_halton(counts: np.ndarray) -> float:
    """Sum every table that is no likelier than this one. SciPy only samples tables larger than 2×2."""
    totals, low_total = counts.sum(axis=1), counts[:, 0].sum()

    def log_ways(total: int | np.ndarray, low: np.ndarray) -> np.ndarray:
        return gammaln(total + 1) - gammaln(low + 1) - gammaln(total - low + 1)

    *smaller, largest = np.sort(totals)
    used, ways = np.zeros(1, int), np.zeros(1)
    for total in smaller:
        low = np.arange(total + 1)
        used, ways = np.add.outer(used, low).ravel(), np.add.outer(ways, log_ways(total, low)).ravel()
    possible = (used <= low_total) & (low_total - used <= largest)
    ways = ways[possible] + log_ways(largest, low_total - used[possible])
    chance = np.exp(ways - ways.max())
    return float(chance[ways <= log_ways(totals, counts[:, 0]).sum() + 1e-7].sum() / chance.sum())


def correlate(score: pd.Series, other: pd.Series) -> Correlation:
    """Undefined for fewer than three patients with both scores, or if either is constant."""
    known = other.notna()
    x, y = score[known], other[known]
    if len(x) < 3 or x.nunique() < 2 or y.nunique() < 2:
        return Correlation(other.name, len(x), None, None, None, None)
    return Correlation(other.name, len(x), *map(float, (*stats.pearsonr(x, y), *stats.spearmanr(x, y))))
