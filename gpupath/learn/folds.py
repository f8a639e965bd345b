"""Folds that never split a subject."""

from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from gpupath.errors import Error


class Fold(NamedTuple):
    """Indices of the cases to fit on, and of those to test."""

    train: np.ndarray
    test: np.ndarray


def require_subjects(labels: np.ndarray, subjects: np.ndarray, least: int = 3) -> None:
    """Refuse a study that is too small to validate: one subject to test, and two to tune and calibrate on."""
    classes = np.unique(labels).tolist()
    if len(classes) < 2:
        raise Error(f"Training needs two classes or more, and the study has only {classes}.")
    for name in classes:
        count = len(np.unique(subjects[labels == name]))
        if count < least:
            raise Error(f"The class {name!r} has {count} subject(s), and validation needs at least {least} a class.")


def grouped(labels: np.ndarray, subjects: np.ndarray, count: int, seed: int = 0) -> list[Fold]:
    """Up to `count` folds of whole subjects, each with about the same share of every class.

    A class with two subjects or more is in every fold's training set wherever subjects carry one class each.
    """
    subject_of = np.unique(subjects, return_inverse=True)[1]
    class_of = np.unique(labels, return_inverse=True)[1]
    shares = np.zeros((subject_of.max() + 1, class_of.max() + 1))
    np.add.at(shares, (subject_of, class_of), 1)
    shares /= shares.sum(axis=0)
    shuffled = np.random.default_rng(seed).permutation(len(shares))
    load = np.zeros((min(count, len(shares)), shares.shape[1]))
    fold_of = np.empty(len(shares), int)
    # The weightiest subject first, each to the fold that has least of its classes, or else least of anything.
    for subject in shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")]:
        fold_of[subject] = np.lexsort((load.sum(axis=1), (load * shares[subject]).sum(axis=1)))[0]
        load[fold_of[subject]] += shares[subject]
    return [_holding_out(fold_of[subject_of] == fold) for fold in np.unique(fold_of)]


def leave_pair_out(labels: np.ndarray, subjects: np.ndarray, most: int) -> list[Fold] | None:
    """One subject of each of two classes left out, in every pairing; None if there is none or over `most`."""
    members = [np.unique(subjects[labels == name]) for name in np.unique(labels)]
    if len(members) != 2 or set(members[0]) & set(members[1]) or prod(map(len, members)) > most:
        return None
    return [_holding_out(np.isin(subjects, pair)) for pair in product(*members)]


def _holding_out(test: np.ndarray) -> Fold:
    return Fold(np.flatnonzero(~test), np.flatnonzero(test))


def thinned(fold: Fold, labels: np.ndarray, subjects: np.ndarray, share: float, least: int = 3) -> Fold:
    """The fold with only this share of each class's training subjects, and at least `least` of them."""
    order, kept = np.random.default_rng(len(fold.test)).permutation(np.unique(subjects[fold.train])), []
    for name in np.unique(labels[fold.train]):
        own = order[np.isin(order, subjects[fold.train][labels[fold.train] == name])]
        kept.append(own[: max(round(share * len(own)), least)])
    return Fold(fold.train[np.isin(subjects[fold.train], np.concatenate(kept))], fold.test)
