import pickle

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import hdm
from drawn import blobs

pytestmark = pytest.mark.filterwarnings("ignore::hdm.CollapseWarning")
REPEATS = {
    "check_sample_weight_equivalence_on_dense_data": "repeating a row changes the minibatches; weighting it does not"
}


@parametrize_with_checks(
    [hdm.DHMClassifier(), hdm.DHMRegressor(), hdm.IODAClassifier(), hdm.IODARegressor()],
    expected_failed_checks=lambda _: REPEATS,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [hdm.DHMClassifier, hdm.DHMRegressor])
def test_a_pipeline_in_a_parallel_grid_search_and_a_pickle(kind):
    X, labels, values = blobs(300)
    y = labels if kind is hdm.DHMClassifier else values
    pipeline = Pipeline([("scale", StandardScaler()), ("tree", kind(epochs=np.int64(10), random_state=0))])
    search = GridSearchCV(
        pipeline, {"tree__learning_rate": np.array([1e-9, 3e-3])}, cv=2, n_jobs=2, error_score="raise"
    ).fit(X, y)
    assert (search.best_params_, search.best_score_ > 0.8) == ({"tree__learning_rate": 3e-3}, True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
