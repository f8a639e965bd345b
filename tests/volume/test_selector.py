"""Teaching the choice and the outline."""

import numpy as np
import pytest
from phantoms import CENTRES, SETTINGS, SPACING, assert_found, balls, lattice, overlaps, photograph
from scipy import ndimage

from gpupath import Error
from gpupath.volume.nuclei import segment
from gpupath.volume.selector import Selector, examples_from_labels, examples_from_points


def with_decoys(seed):
    """Four nuclei, and five smaller and darker spots that the automatic rule takes for nuclei too."""
    centres = np.array([(8, y, x) for y in (7, 19, 31) for x in (7, 19, 31)])[
        np.random.default_rng(seed).permutation(9)
    ]
    labels = balls(centres, [4.5] * 4 + [3.4] * 5, (17, 77, 77))
    found = segment(photograph(labels, [80] + [55] * 4 + [40] * 5, seed), SPACING, SETTINGS)
    return found, labels * (labels < 5), centres / SPACING


@pytest.mark.parametrize("margin", [(0, 2, 2), (3, 0, 0)], ids=["across", "along z"])
def test_a_label_image_teaches_how_far_out_to_draw(margin):
    truth = lattice((1, 2, 2), 20, 4.5, SPACING)
    drawn = ndimage.grey_dilation(truth, footprint=np.ones(2 * np.array(margin) + 1))
    taught, other = (segment(photograph(np.sign(truth), [60, 35], seed), SPACING, SETTINGS) for seed in (0, 1))
    selector = Selector.from_tree(Selector.fit([examples_from_labels(taught.candidates, drawn)]).to_tree())
    assert overlaps(other.nuclei, drawn).max() < 0.7
    assert_found(other.reselect(selector).nuclei, drawn, 0.8)
    as_found = Selector.fit([examples_from_labels(taught.candidates, taught.nuclei)])
    np.testing.assert_array_equal(as_found.outline, Selector().outline)


@pytest.mark.parametrize("lesson", ["labels", "clicks", "complete points"])
def test_a_selector_taught_on_one_stack_serves_another(lesson):
    (taught, truth, points), (other, other_truth, _) = with_decoys(1), with_decoys(2)
    examples = {
        "labels": examples_from_labels(taught.candidates, truth * 1000),
        "clicks": examples_from_points(taught.candidates, points[2:7], [True, True, False, False, False]),
        "complete points": examples_from_points(taught.candidates, points[:4], [True] * 4, complete=True),
    }[lesson]
    selector = Selector.from_tree(Selector.fit([examples]).to_tree())
    assert other.nuclei.max() == 9
    assert_found(other.reselect(selector).nuclei, other_truth)


def test_what_is_not_marked_is_unknown_and_no_marks_leave_the_rule():
    found, _, points = with_decoys(1)
    assert examples_from_points(found.candidates, points[:1], [True]).is_nucleus.tolist() == [True]
    nothing = examples_from_points(found.candidates, [], [])
    np.testing.assert_array_equal(found.reselect(Selector.fit([nothing])).nuclei, found.nuclei)


def test_marks_that_agree_with_the_rule_change_nothing():
    image = photograph(balls(), [60, 38, 40, 42, 36])
    found, (other, _, _) = segment(image, SPACING, SETTINGS), with_decoys(2)
    selector = Selector.fit([examples_from_points(found.candidates, np.divide(CENTRES, SPACING), [True] * 4)])
    np.testing.assert_array_equal(other.reselect(selector).nuclei, other.nuclei)


def test_a_stack_without_candidates_teaches_nothing():
    found = segment(np.zeros((9, 20, 20)), SPACING, SETTINGS)
    assert not Selector.fit([examples_from_labels(found.candidates, np.ones((9, 20, 20), int))]).weights.any()
    assert not found.reselect(Selector(Selector().weights + 1)).nuclei.any()


def test_annotations_and_selectors_that_do_not_fit_are_refused():
    found, truth, points = with_decoys(1)
    with pytest.raises(Error, match="shape"):
        examples_from_labels(found.candidates, truth[1:])
    with pytest.raises(Error, match="z, y and x"):
        examples_from_points(found.candidates, points[:, 1:], [True] * 9)
    with pytest.raises(Error, match="Train it again"):
        Selector.from_tree({"features": ["size"], "weights": np.zeros(9)})
