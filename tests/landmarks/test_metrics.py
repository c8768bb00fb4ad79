import numpy as np
import pytest

import hdm

TRUE = np.tile(np.array([[0, 0], [40, 10]], float), (4, 34, 1))  # a tight box of 40 x 10
TRUE[:, 36:42], TRUE[:, 42:48] = (14, 5), (26, 5)
TRUE[:, 36], TRUE[:, 45] = (8, 5), (32, 5)
FOUND = TRUE + np.array([0, 1, 1, 4])[:, None, None] * [0.6, 0.8]


@pytest.mark.parametrize(("normaliser", "length"), [("outer_corners", 24), ("pupils", 14), ("box", 20)])
def test_each_normaliser(normaliser, length):
    scores = hdm.landmark_scores(TRUE, FOUND, normaliser)
    assert (scores["normaliser"], scores["nme"]) == (normaliser, pytest.approx(1.5 / length))


def test_the_figures_by_hand():
    scores = hdm.landmark_scores(TRUE, FOUND, "box", yaw=[10, -20, -75, np.nan])
    np.testing.assert_allclose(scores["errors"], [0, 0.05, 0.05, 0.2])
    assert [scores[name] for name in ("cdf", "failure_rate", "auc")] == pytest.approx([0.75, 0.25, 0.5])
    assert scores["nme_by_yaw"] == pytest.approx({"0-30": 0.025, "60-90": 0.05})
    assert hdm.landmark_scores(TRUE, FOUND, "box", limit=0.5)["auc"] == pytest.approx(0.85)


def test_a_missing_point_is_left_out_and_a_missing_eye_is_counted():
    true, found = TRUE.copy(), FOUND.copy()
    true[1, 5, 0], found[1, 5], true[3, 36] = np.nan, 1000, np.nan
    scores = hdm.landmark_scores(true, found, "outer_corners")
    assert (scores["nme"], scores["unscored"]) == (pytest.approx(2 / 3 / 24), 1)


@pytest.mark.parametrize(
    ("true", "found", "message"),
    [(TRUE[:, :5], FOUND[:, :5], "needs 68 points"), (TRUE, FOUND[:2], "must both be"), (TRUE, FOUND * np.nan, "NaN")],
)
def test_bad_input_is_named(true, found, message):
    with pytest.raises(ValueError, match=message):
        hdm.landmark_scores(true, found, "pupils")
