"""The smoothers. Each says how much of a history's mass its n-grams keep, and how much is left."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np
from msgspec import Meta

from lmresearch.models.ngram.estimation import COUNT_CLASSES, Estimate, Evidence, Level, Smoother
from lmresearch.support.errors import UserError
from lmresearch.support.settings import Auto, Positive, Share

Discount = Annotated[float, Meta(gt=0, le=1)]
Weight = Annotated[float, Meta(ge=0, lt=1)]
ThreeDiscounts = tuple[
    Discount, Annotated[float, Meta(gt=0, le=2)], Annotated[float, Meta(gt=0, le=3)]
]
NOT_EMPTY = Meta(min_length=1)
FALLBACK_DISCOUNTS = 0.5, 1.0, 1.5  # where too few n-grams are rare to estimate them


def weighted(level: Level, weight: float) -> Estimate:
    """weight * c(h, w) / c(h), and the rest for the order below."""
    kept = weight * level.count / level.history_count[level.history]
    return Estimate(kept, reserved=np.full(len(level.history_count), 1.0 - weight))


def discounted(level: Level, discount: np.ndarray) -> Estimate:
    """Take `discount` from each count, and reserve what was taken."""
    kept = (level.count - discount) / level.history_count[level.history]
    return Estimate(kept, reserved=level.total(discount) / level.history_count)


@dataclass
class MLE(Smoother):
    """Relative frequency after the longest history that was seen."""

    def estimate(self, level: Level) -> Estimate:
        return weighted(level, 1.0)


@dataclass
class AddK(Smoother):
    """(c(h, w) + k) / (c(h) + kV) after the whole history. The orders below stay uniform."""

    k: Positive | Auto = "auto"

    def estimate(self, level: Level) -> Estimate:
        whole = level.is_top | level.starts_line
        added = float(self.k) * level.vocab_size
        total = level.history_count * whole + added
        return Estimate(level.count * (whole / total)[level.history], reserved=added / total)

    def fit(self, evidence: Evidence) -> Self:
        if self.k != "auto":
            return self
        count, history_count, whole = evidence.held_out()
        whole[-1] = True
        count, history_count, size = count[whole], history_count[whole], evidence.vocab_size

        def log_likelihood(log_k: float) -> float:
            return np.log((count + 10**log_k) / (history_count + 10**log_k * size)).sum()

        return replace(self, k=10 ** _maximum(log_likelihood, -9, 3))


@dataclass
class AddOne(AddK):
    """Laplace's rule: (c(h, w) + 1) / (c(h) + V)."""

    k: float = field(default=1.0, init=False)


@dataclass
class JelinekMercer(Smoother):
    """P_n = weight * relative frequency + (1 - weight) * P_(n-1)."""

    weight: Weight | Annotated[list[Weight], NOT_EMPTY] | Auto = "auto"

    def estimate(self, level: Level) -> Estimate:
        return weighted(level, level.mine(self.weight))

    def fit(self, evidence: Evidence) -> Self:
        if self.weight != "auto":
            return self
        return replace(self, weight=float(_fit_weights(evidence, shared=True)[0]))


@dataclass
class Interpolation(Smoother):
    """A fixed mixture. `weights` is for the uniform floor, the unigrams, the bigrams and so on."""

    weights: list[Share] | Auto = "auto"

    def estimate(self, level: Level) -> Estimate:
        up_to_here = np.array(self.weights[: level.order + 1])
        return weighted(level, up_to_here[-1] / up_to_here.sum() if up_to_here.any() else 1.0)

    def fit(self, evidence: Evidence) -> Self:
        if self.weights == "auto":
            stays = np.append(1, _fit_weights(evidence, shared=False))
            reaches = np.append(np.cumprod(1 - stays[:0:-1])[::-1], 1)
            return replace(self, weights=(stays * reaches).tolist())
        if len(self.weights) != evidence.order + 1 or abs(sum(self.weights) - 1) > 1e-6:
            raise UserError(
                f"smoothing.weights needs {evidence.order + 1} numbers that sum to 1: one for "
                "the uniform floor, then one for each order from the unigrams up."
            )
        return self


@dataclass
class AbsoluteDiscounting(Smoother):
    """Take one discount from every count. Ney et al. (1994) estimate it as n1 / (n1 + 2 n2)."""

    discount: Discount | Annotated[list[Discount], NOT_EMPTY] | Auto = "auto"

    def estimate(self, level: Level) -> Estimate:
        return discounted(level, np.full(len(level.count), level.mine(self.discount)))

    def fit(self, evidence: Evidence) -> Self:
        if self.discount != "auto":
            return self
        fitted = [
            float(n[1] / (n[1] + 2 * n[2])) if n[1] and n[2] else FALLBACK_DISCOUNTS[0]
            for n in evidence.counts_of_counts()
        ]
        return replace(self, discount=fitted)


@dataclass
class KneserNey(AbsoluteDiscounting):
    """Absolute discounting, with the lower orders counting contexts and not occurrences."""

    continuation_counts = True


@dataclass
class ModifiedKneserNey(Smoother):
    """Chen and Goodman (1998): Kneser-Ney with discounts for counts of 1, 2, and 3 or more."""

    continuation_counts = True
    discounts: Annotated[list[ThreeDiscounts], NOT_EMPTY] | Auto = "auto"

    def estimate(self, level: Level) -> Estimate:
        by_count = np.array([0, *level.mine(self.discounts)])
        return discounted(level, by_count.take(level.count, mode="clip"))

    def fit(self, evidence: Evidence) -> Self:
        if self.discounts != "auto":
            return self
        return replace(self, discounts=[*map(_chen_goodman, evidence.counts_of_counts())])


@dataclass
class Katz(Smoother):
    """Katz (1987): counts up to `threshold` keep a Good-Turing ratio; unseen words get the rest."""

    backs_off = True
    threshold: Annotated[int, Meta(ge=1, le=COUNT_CLASSES - 2)] = 5
    ratios: Annotated[list[list[Discount]], NOT_EMPTY] | Auto = "auto"

    def estimate(self, level: Level) -> Estimate:
        ratio = np.array([1, *level.mine(self.ratios), 1]).take(level.count, mode="clip")
        complete = level.continuations == level.vocab_size
        taken = level.count * (1 - ratio) * ~complete[level.history]
        reserve = level.total(taken)
        extra = (reserve == 0) & ~complete
        total = level.history_count + extra
        return Estimate((level.count - taken) / total[level.history], (reserve + extra) / total)

    def fit(self, evidence: Evidence) -> Self:
        if self.ratios != "auto":
            return self
        fitted = [_good_turing(n, self.threshold) for n in evidence.counts_of_counts()]
        return replace(self, ratios=fitted)


def _chen_goodman(n: np.ndarray) -> ThreeDiscounts:
    """D_r = r - (r + 1) Y n_(r+1) / n_r, where Y = n1 / (n1 + 2 n2)."""
    if not n[1:4].all():
        return FALLBACK_DISCOUNTS
    y = n[1] / (n[1] + 2 * n[2])
    d1, d2, d3 = (float(r - (r + 1) * y * n[r + 1] / n[r]) for r in (1, 2, 3))
    return (d1, d2, d3) if min(d1, d2, d3) > 0 else FALLBACK_DISCOUNTS


def _good_turing(n: np.ndarray, threshold: int) -> list[float]:
    """The ratios for counts 1 to k, under the highest k at which all of them lie in (0, 1]."""
    for k in range(threshold, 0, -1):
        r = np.arange(1, k + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            reliable = (k + 1) * n[k + 1] / n[1]
            ratios = ((r + 1) * n[r + 1] / (r * n[r]) - reliable) / (1 - reliable)
        if ((ratios > 1e-9) & (ratios <= 1)).all():
            return ratios.tolist()
    return []


def _fit_weights(evidence: Evidence, shared: bool) -> np.ndarray:
    """Each order's weight against the orders below it, by expectation maximisation."""
    count, history_count, _ = evidence.held_out()
    seen, frequency = history_count > 0, count / np.maximum(history_count, 1)
    weights = np.full(evidence.order, 0.5)
    for _ in range(200):
        explained = np.empty_like(count)  # the chance that order n, once reached, gave the token
        probability = np.full(count.shape[1], 1 / evidence.vocab_size)
        for n, weight in enumerate(weights):
            own = weight * frequency[n]
            probability = own + (1 - weight * seen[n]) * probability
            explained[n] = own / probability
        reach, (used, reached) = np.ones(count.shape[1]), np.zeros((2, evidence.order))
        for n in reversed(range(evidence.order)):
            here = reach * explained[n]
            used[n], reached[n] = here.sum(), (reach * seen[n]).sum()
            reach -= here
        if shared:
            used[:], reached[:] = used.sum(), reached.sum()
        # One imagined token on each side keeps every weight strictly between 0 and 1.
        previous, weights = weights, (used + 1) / (reached + 2)
        if np.abs(weights - previous).max() < 1e-4:
            break
    return weights


def _maximum(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a function with one peak is highest, by ternary search."""
    while high - low > 1e-3:
        left, right = low + 0.48 * (high - low), low + 0.52 * (high - low)
        low, high = (left, high) if function(left) < function(right) else (low, right)
    return (low + high) / 2
