import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from slideline.datasets.patches import Evidence, Patch
from slideline.models.card import ModelCard
from slideline.nuclei.compact import layout
from slideline.nuclei.compact.model import Model
from slideline.nuclei.compact.regrid import regridded
from slideline.nuclei.compact.targets import ALLOWED_CLASSES, targets
from slideline.nuclei.outlines import trace


def traced(ids):
    kept, rings, lengths, moments = trace(np.array(ids, np.int32), int(np.max(ids)), 0.0)
    return kept, [shapely.Polygon(ring) for ring in np.split(rings, np.cumsum(lengths))[:-1]], moments


@pytest.mark.fault("Invalid polygons")
def test_a_pixel_a_line_and_diagonal_blobs_give_valid_outlines():
    kept, shapes, _ = traced([[1, 0, 2, 2, 2], [0, 0, 0, 0, 0], [3, 3, 0, 0, 0], [3, 3, 0, 0, 0], [0, 0, 3, 0, 0]])
    assert kept.tolist() == [1, 2, 3]
    boxes = [shapely.box(0, 0, 1, 1), shapely.box(2, 0, 5, 1), shapely.box(0, 2, 2, 4)]
    assert all(map(shapely.equals, shapes, boxes, strict=True))


def test_a_ring_closed_at_a_corner_is_filled():
    _, (shape,), _ = traced([[1, 1, 1], [1, 0, 1], [1, 1, 0]])
    assert shape.is_valid
    assert shape.area == 8


@settings(max_examples=300)
@given(seed=st.integers(0, 10**6), labels=st.integers(1, 3), filled=st.floats(0.3, 0.9))
def test_every_outline_is_valid_and_has_its_own_moments(seed, labels, filled):
    random = np.random.default_rng(seed)
    ids = random.integers(1, labels + 1, (9, 11)) * (random.random((9, 11)) < filled)
    kept, shapes, moments = traced(ids)
    assert kept.tolist() == np.unique(ids[ids > 0]).tolist()
    for label, shape, (area, *first) in zip(kept, shapes, moments, strict=True):
        pieces, _ = ndimage.label(ids == label)
        assert shape.is_valid
        assert shape.area == area >= min(np.bincount(pieces.ravel())[1:].max(), (ids == label).sum() / 2)
        assert np.allclose(shape.centroid.coords[0], np.array(first) / 6 / area)


def ideal_output(ids, classes):
    evidence = np.array([Evidence.BACKGROUND, *[Evidence.OUTLINE] * ids.max()], np.uint8)
    packed = targets(Patch(None, ids, evidence, None), np.eye(2, dtype=np.float32)[classes])
    packed[..., : layout.OFFSET_X] = 10 * packed[..., : layout.OFFSET_X] - 5
    return np.dstack([packed[..., : layout.CLASSES], 9 * packed[..., ALLOWED_CLASSES:]])


def touching_nuclei():
    ids = np.zeros((96, 128), np.int32)
    ids[10:34, 10:30], ids[10:34, 30:60], ids[34:50, 14:40], ids[70:96, 100:128] = 1, 2, 3, 4
    return ids


def compact(predict=None, classes=("a", "b"), **decoding):
    card = ModelCard(name="x", task="nuclei", architecture="compact", classes=classes, mpp=0.5, decoding=decoding)
    return Model(card, predict)


def test_ideal_output_decodes_to_the_true_nuclei():
    ids = touching_nuclei()
    found, probabilities = compact().decode(ideal_output(ids, [0, 0, 1, 0, 1]), False)
    assert np.array_equal(found, ids)
    assert probabilities[1:].argmax(axis=1).tolist() == [0, 1, 0, 1]


def test_peaks_on_one_ridge_of_votes_are_one_nucleus_and_neighbours_stay_apart():
    ids = np.zeros((64, 128), np.int32)
    ids[8:24, 8:72], ids[40:52, 8:20], ids[40:52, 20:32] = 1, 2, 3
    output = ideal_output(ids, [0] * 4)
    # The long nucleus's pixels get only three quarters of the way to its centre, and a notch thins its middle.
    output[:8, :, layout.OFFSET_X : layout.OFFSET_Y] *= 0.75
    output[2:4, 8:12, : layout.CENTRE] = -5
    assert compact().decode(output, False)[0].max() == 4
    assert len(np.unique(compact(ridge_share=0.25).decode(output, False)[0])) == 1 + 3


def test_a_nucleus_that_is_barely_foreground_is_dropped():
    ids = touching_nuclei()
    output = ideal_output(ids, [0] * 5)
    output[16:, 24:, : layout.CENTRE] *= 0.04
    assert np.array_equal(compact(min_confidence=0.5).decode(output, False)[0], ids)
    assert np.array_equal(compact(min_confidence=0.6).decode(output, False)[0], ids * (ids < 4))


def test_output_without_nuclei_decodes_to_none():
    found, probabilities = compact().decode(ideal_output(np.zeros((32, 32), np.int32), [0]), False)
    assert (found.max(), len(probabilities)) == (0, 1)


def test_flipped_views_are_turned_back_exactly():
    def oracle(window):
        return ideal_output(window[0, ..., 0].repeat(2, 0).repeat(2, 1).astype(np.int32), [0] * 5)[None]

    window = np.dstack([touching_nuclei()[::2, ::2]] * 3)
    assert np.allclose(compact(oracle, views=8).infer(window), oracle(window[None])[0], atol=1e-4)


def test_a_nucleus_smaller_than_a_lymphocyte_needs_more_evidence_to_be_inflammatory():
    ids = np.zeros((64, 128), np.int32)
    ids[8:16, 8:18], ids[8:24, 40:60], ids[8:40, 80:120] = 1, 2, 3  # 5, 20 and 80 µm²
    output = ideal_output(ids, [0] * 4)
    output[..., layout.CLASSES :] = np.log([4, 1])

    def odds(**decoding):
        probabilities = compact(classes=("lymphocyte", "b"), **decoding).decode(output, False)[1][1:]
        return sorted(probabilities[:, 0] / probabilities[:, 1])

    assert odds() == pytest.approx([4, 4, 4])
    assert odds(lymphocyte_area_um2=20) == pytest.approx([0.5, 4, 4])


def test_a_long_or_faint_nucleus_needs_more_evidence_to_be_inflammatory():
    ids = np.zeros((64, 192), np.int32)
    ids[8:32, 8:40], ids[8:20, 64:96], ids[8:32, 128:160] = 1, 2, 3
    output = ideal_output(ids, [0] * 4)
    output[..., : layout.CENTRE] *= np.log(9) / 5  # 90% sure of foreground
    output[:, 28:, : layout.CENTRE] *= np.log(4) / np.log(9)  # and 80% of the third
    output[..., layout.CLASSES :] = np.log([4, 1])
    found, probabilities = compact(classes=("lymphocyte", "b"), lymphocyte_confidence=0.9).decode(output, False)
    odds = np.divide(*probabilities[found[12, [20, 80, 140]]].T)
    assert odds == pytest.approx([4, 4 * 0.5**2.5, 4 * (8 / 9) ** 8], rel=1e-4)


def test_roundness_does_not_depend_on_a_nucleus_s_direction():
    def odds(degrees):
        ids = cv2.ellipse(np.zeros((96, 96), np.int32), (48, 48), (24, 12), degrees, 0, 360, 1, -1)
        output = ideal_output(ids, [0, 0])
        output[..., layout.CLASSES :] = 0
        return np.divide(*compact(classes=("lymphocyte", "b"), lymphocyte_confidence=1).decode(output, False)[1][1])

    assert [odds(degrees) for degrees in (45, 90, 120)] == pytest.approx([odds(0)] * 3, rel=0.25)
    assert odds(0) < 0.4


def test_offsets_that_are_no_numbers_cast_no_vote():
    output = ideal_output(touching_nuclei(), [0, 0, 1, 0, 1])
    output[..., layout.OFFSET_X : layout.OFFSET_Y] = np.nan
    assert not compact().decode(output, False)[0].any()


def test_output_at_a_finer_pixel_size_is_brought_to_a_coarser_grid():
    ids = touching_nuclei()
    output = regridded(ideal_output(ids.repeat(2, 0).repeat(2, 1), [0, 0, 1, 0, 1]), 24, 32)
    ideal = ideal_output(ids, [0, 0, 1, 0, 1])
    assert np.array_equal(output[..., : layout.CENTRE], ideal[..., : layout.CENTRE])
    assert np.allclose(output[..., layout.OFFSET_X : layout.CLASSES], ideal[..., layout.OFFSET_X : layout.CLASSES])
    in_one_nucleus = np.ptp(ids.reshape(24, 4, 32, 4), axis=(1, 3)) == 0
    assert np.array_equal(output[in_one_nucleus, layout.CLASSES :], ideal[in_one_nucleus, layout.CLASSES :])


def test_a_partner_at_a_coarser_pixel_size_has_half_the_say():
    def saying(kind):
        return lambda window: ideal_output(window[0, ..., 0].repeat(2, 0).repeat(2, 1) // 128, [0, kind])[None]

    window = np.zeros((40, 80, 3), np.uint8)
    window[10:30, 20:40] = 255
    pair = compact(saying(0))
    pair.partner = compact(saying(1))
    pair.partner.card.mpp = 0.625
    found, probabilities = pair.decode(pair.infer(window), False)
    assert np.array_equal(found, window[..., 0].repeat(2, 0).repeat(2, 1) // 128)
    assert probabilities[1] == pytest.approx([0.5, 0.5], abs=0.06)
