import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdm
from drawn import seeds
from hdm.checks.formulas import compare_formulas


def test_eq_6():
    np.testing.assert_allclose(hdm.path_weights([[0.4, 0.5, 0.1]]), [[0.2, 0.2, 0.06, 0.54]])


def test_eq_7_is_printed_with_the_wrong_sign():
    arguments = [[0.4]], [[0.8, 0.2], [0.3, 0.7]], [0]
    assert hdm.likelihood_gradient(*arguments).item() == pytest.approx(-1)
    assert hdm.likelihood_gradient(*arguments, as_printed=True).item() == pytest.approx(1)


@given(st.integers(1, 4), st.integers(1, 4), seeds)
def test_eqs_7_and_11_match_finite_differences(depth, n, seed):
    rng = np.random.default_rng(seed)
    s, leaves = rng.uniform(0.1, 0.9, (n, 2**depth - 1)), rng.dirichlet(np.ones(3), 2**depth)
    labels, targets = rng.integers(3, size=n), rng.normal(size=(n, 3))

    def likelihood(s):
        return -np.log((hdm.path_weights(s) @ leaves)[range(n), labels]).sum(), hdm.likelihood_gradient(
            s, leaves, labels
        )

    def squared_error(s):
        return ((hdm.path_weights(s) @ leaves - targets) ** 2).sum() / 2, hdm.squared_error_gradient(s, leaves, targets)

    assert hdm.gradcheck(likelihood, s)
    assert hdm.gradcheck(squared_error, s)


@given(seeds)
def test_eqs_7_and_11_match_the_engine(seed):
    rows = list(compare_formulas(1e-6, np.random.default_rng(seed)))
    assert [row.error < 1e-12 for row in rows if row.against == "the engine's rule"] == [True, True]


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"2\*\*depth - 1"):
        hdm.path_weights([[0.5, 0.5]])
    with pytest.raises(ValueError, match=r"leaves must have shape \(2, "):
        hdm.likelihood_gradient([[0.5]], np.eye(3), [0])
