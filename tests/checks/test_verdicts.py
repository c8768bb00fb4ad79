"""gradcheck's verdict is right at any scale, and a mismatch says what is wrong."""

from dataclasses import dataclass

import numpy as np
import pytest

import hdm

POINT = np.random.default_rng(0).uniform(1, 2, (6, 6))


@pytest.mark.parametrize(
    ("function", "scale"),
    [
        (lambda x: ((x**2).sum(), 2 * x), 2e7),
        (lambda x: (np.sin(x).sum(), np.cos(x)), 2e7),
        (lambda x: (2e7 + np.sin(x).sum(), np.cos(x)), 1),
        (lambda x: (np.log(x).sum(), 1 / x), 1e-9),
        (lambda x: ((x**3).sum(), 3 * x**2), 1e30),
    ],
)
@pytest.mark.parametrize("rows", [1, 6])
def test_a_right_gradient_passes_and_a_wrong_one_fails_at_any_scale(function, scale, rows):
    assert hdm.gradcheck(function, scale * POINT[:rows])
    assert not hdm.gradcheck(lambda x: (function(x)[0], 1.001 * function(x)[1]), scale * POINT[:rows])


@pytest.mark.parametrize("rows", [1, 6])
def test_a_large_entry_does_not_hide_a_wrong_small_one(rows):
    weights = np.full((rows, 6), 1e-3)
    weights[0, 0] = 1e6
    wrong = weights.copy()
    wrong[0, 4] *= 2
    assert hdm.gradcheck(lambda x: ((weights * x**2).sum(), 2 * weights * x), POINT[:rows])
    assert "entry [0, 4] is" in str(hdm.gradcheck(lambda x: ((weights * x**2).sum(), 2 * wrong * x), POINT[:rows]))


def test_a_gradient_that_is_truly_zero_passes():
    assert hdm.gradcheck([hdm.Conv(4, 3), hdm.GroupNorm(4)], (6, 6, 2))  # the normalisation cancels the bias


@pytest.mark.parametrize(
    ("slip", "said"), [(np.negative, "sign is flipped"), (lambda g: g / 2, "0.5 times"), (np.transpose, "transposed")]
)
def test_a_mismatch_names_the_slip(slip, said):
    assert said in str(hdm.gradcheck(lambda x: (np.sin(x).sum(), slip(np.cos(x))), POINT))


class Centred(hdm.Layer):
    """Its gradient is right, and its output depends on the batch."""

    def forward(self, x, parameters):
        return x - x.mean(axis=0), lambda dy: (dy - dy.mean(axis=0), {})


def test_a_layer_that_mixes_rows_is_caught_alone_and_in_a_model():
    model = hdm.DHMRegressor(architecture=hdm.Architecture(hdm.Tree.full(0), stem=[hdm.Dense(3), Centred()], leaf=[]))
    for report in hdm.gradcheck(Centred(), (4,)), hdm.gradcheck(model, POINT, POINT[:, 0]):
        assert [row.block for row in report.comparisons if not row.passed] == ["output"]
        assert "mixes the rows" in str(report)


@dataclass(frozen=True)
class Sine(hdm.Gate):
    factor: float = 0.5

    def forward(self, logits):
        left = (1 + np.sin(logits)) / 2
        return np.hstack([left, 1 - left]), lambda d: (d[:, :1] - d[:, 1:]) * np.cos(logits) * self.factor


@pytest.mark.parametrize("factor", [0.5, 1.0])
def test_a_gate_is_checked_alone_and_in_a_tree(factor):
    model = hdm.DHMRegressor(architecture=hdm.Architecture(hdm.Tree.full(2), leaf=[], gates=Sine(factor)))
    assert hdm.gradcheck(Sine(factor)).passed == hdm.gradcheck(model, POINT, POINT[:, 0]).passed == (factor == 0.5)
