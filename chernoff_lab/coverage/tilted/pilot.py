"""Fits a proposal to where a bound fails, by cross-entropy on pilot runs that are then discarded."""

import dataclasses
from collections.abc import Callable

import numpy as np
from scipy import special

from chernoff_lab.worlds import World
from chernoff_lab.worlds.tilting import MOST_CLASSES, SCORES, UNTILTED, Proposal, Tilting, rung_shares

Failures = Callable[[Proposal, int], np.ndarray]
"""Runs a pilot of so many trials, and returns the gaps (by column) of those that fail."""

PILOT_TRIALS = 1024
_MOST_ROUNDS = 12
_HEALTHY = 0.06
"""The effective share of a pilot's trials at which a proposal is good enough."""


def _influence(world: World, tilting: Tilting) -> np.ndarray:
    """How far each model moves a diffuse posterior's gap: its weight times its scale, at most 1."""
    influence = world.prior * tilting.ladder.gaps[UNTILTED + 1, : world.count]
    return influence / (influence.max() or 1)


def classes_of(world: World, tilting: Tilting) -> np.ndarray:
    """Groups of like columns, which share their fitted chances."""
    influence = _influence(world, tilting)
    traits = np.column_stack([world.prior, influence, tilting.ladder.tilts[-1, : world.count]])
    classes = np.unique(traits, axis=0, return_inverse=True)[1].ravel()
    if classes.max() >= MOST_CLASSES - 1:
        classes = (np.sqrt(influence) * (MOST_CLASSES - 1.01)).astype(int)
    return np.append(classes, [MOST_CLASSES - 1] * (tilting.blend is not None)).astype(int)


def normalised(chances: np.ndarray, total: float = 1.0) -> np.ndarray:
    return chances * (total / chances.sum()) if chances.any() else chances


def _blurred(chances: np.ndarray, share: float) -> np.ndarray:
    """Passes some of each tilted rung's chance (along axis 0) to its tilted neighbours."""
    apart = np.abs(np.subtract.outer(*[np.arange(len(SCORES))] * 2))
    kernel = np.where((apart == 1) & (np.outer(SCORES, SCORES) > 0), share, 0)
    return (kernel + np.diag(1 - kernel.sum(0))) @ chances


def _starting_products(influence: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """On each side: a few or many of the models at one tilt, or all in step with their influence."""
    count, products = len(classes), []
    typical = _by_class(influence, classes) / np.maximum(_by_class(np.ones(count), classes), 1)
    direction = typical / (np.linalg.norm(influence) or 1)
    for sign in (1, -1):
        for share in np.geomspace(min(2 / count, 0.5), 1, min(count, 4)):
            for step in (2, 4, 6, 8, 11):
                weights = np.zeros((len(SCORES), MOST_CLASSES))
                weights[UNTILTED], weights[UNTILTED + sign * step] = 1 - share, share
                products.append(weights)
        products += [rung_shares(sign * score * direction) for score in range(1, 13)]
    return np.array(products)


def _effective(log_weights: np.ndarray) -> float:
    return float(1 / np.sum(special.softmax(log_weights) ** 2))


def _tempered(log_weights: np.ndarray) -> np.ndarray:
    """Weights flattened until enough trials carry them to fit on."""
    power, wanted = 1.0, min(40, len(log_weights) / 3)
    while _effective(power * log_weights) < wanted:
        power *= 0.8
    return special.softmax(power * log_weights)


def _by_class(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return values @ np.eye(MOST_CLASSES)[classes]


def _refit(proposal: Proposal, tilting: Tilting, gaps: np.ndarray, weights: np.ndarray) -> Proposal:
    """One step of EM: each chance becomes the weighted share of failures that it explains."""
    classes, products = proposal.classes, proposal.products
    densities = proposal.densities(tilting, gaps)
    credit = weights[:, None] * special.softmax(densities, 1)
    mixes = np.zeros((len(products), *gaps.shape))
    for rung, ratios in proposal.rung_ratios(tilting, gaps):
        mixes += ratios * products[:, rung, classes][:, None]
    singles, counts = np.zeros_like(proposal.singles), np.zeros_like(products)
    for rung, ratios in proposal.rung_ratios(tilting, gaps):
        singles[rung] = (credit[:, 0] * np.exp(-densities[:, 0])) @ ratios * proposal.singles[rung]
        shares = np.einsum(
            "jc,cjm->cm", credit[:, 1:], ratios * products[:, rung, classes][:, None] / mixes
        )
        counts[:, rung] = _by_class(shares, classes)
    gain = _by_class(singles, classes) / np.maximum(_by_class(proposal.singles, classes), 1e-300)
    totals = counts.sum(1, keepdims=True)
    fitted = np.where(totals > 1e-12, counts / np.maximum(totals, 1e-300), products)
    return Proposal(proposal.singles * gain[:, classes], credit[:, 1:].sum(0), fitted, classes)


def _loosened(fitted: Proposal, anchor: np.ndarray, blur: float) -> Proposal:
    """A fit, made safe to draw from: blurred, with a floor under every part of it."""
    singles = 0.8 * _blurred(fitted.singles, blur) + 0.1 * anchor
    singles[UNTILTED] += 0.02 / singles.shape[1]
    singles[singles.sum(1) < 2e-4] = 0  # rungs that nothing uses cost time to weigh
    shares = np.where(fitted.shares > 1e-3, 0.8 * fitted.shares + 0.04, 0)
    products = np.array([_blurred(product, blur) for product in fitted.products[shares > 0]])
    total = singles.sum() + shares.sum()
    products = products.reshape(-1, len(SCORES), MOST_CLASSES)
    return Proposal(singles / total, shares[shares > 0] / total, products, fitted.classes)


def fit(world: World, tilting: Tilting, breaking: np.ndarray, failures: Failures) -> Proposal:
    """A proposal for one bound. `breaking` holds the chances with which single models break it."""
    classes, live = classes_of(world, tilting), np.append(world.prior > 0, True)
    # The broad part lets the pilot find failures that no point mass shows.
    broad = (tilting.ladder.tilts != 0) * live[: len(classes)] / np.bincount(classes)[classes]
    anchor = normalised(breaking if breaking.any() else broad)
    singles = normalised(normalised(broad) + anchor)
    singles[UNTILTED] += 0.1 / len(classes)
    starts = np.zeros((0, len(SCORES), MOST_CLASSES))
    if tilting.independent and world.count > 1:
        starts = _starting_products(_influence(world, tilting), classes)
    shares = normalised(np.ones(len(starts)), 0.5)
    proposal = Proposal(normalised(singles, 1 - shares.sum()), shares, starts, classes)

    for turn in range(_MOST_ROUNDS):
        trials = PILOT_TRIALS * (2 if len(proposal.shares) else 1)
        gaps = failures(proposal, trials)
        if not len(gaps):
            break
        log_weights = proposal.log_weights(tilting, gaps)
        weights, healthy = _tempered(log_weights), _effective(log_weights) > _HEALTHY * trials
        gaps, weights = gaps[weights > 1e-7], weights[weights > 1e-7]
        if turn == 0 and len(starts):
            proposal, healthy = _one_product_a_side(proposal, tilting, gaps, weights), False
        fitted = _refit(proposal, tilting, gaps, weights)
        if turn == 0 and fitted.shares.sum() < 0.2:  # single models explain the failures
            fitted, healthy = dataclasses.replace(fitted, shares=0 * fitted.shares), False
        proposal = _loosened(fitted, anchor, 0.03 if healthy else 0.1)
        if healthy:
            break
    return proposal


def _one_product_a_side(
    proposal: Proposal, tilting: Tilting, gaps: np.ndarray, weights: np.ndarray
) -> Proposal:
    """Averages the starting products of each side, by how much of the failure each explains."""
    credit = weights @ special.softmax(proposal.densities(tilting, gaps), 1)
    sides = (credit[1:] + 1e-12).reshape(2, -1)
    starts = proposal.products.reshape(*sides.shape, *proposal.products.shape[1:])
    products = np.einsum("sc,sckm->skm", sides / sides.sum(1, keepdims=True), starts)
    products = np.array([_blurred(product, 0.1) for product in products])
    singles = normalised(proposal.singles, credit[0] + 1e-12)
    return Proposal(singles, sides.sum(1), products, proposal.classes)
