"""The model that the features are for, as a scikit-learn estimator over a plain matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.validation import has_fit_parameter

from sqlfe.errors import TaskError
from sqlfe.search.task.labels import Labelled
from sqlfe.search.task.values import Values

# A category's rarer values share one input, or the inputs could outnumber the rows.
MAX_DUMMIES = 32
# Boosting grows a tree for each class. Past this many, a forest is far quicker and as good.
_MOST_BOOSTED_CLASSES = 12


def check_suits(model: Any, has_classes: bool) -> None:
    """Refuse a classifier for numbers, and a regressor for classes."""
    if isinstance(model, BaseEstimator) and (is_regressor if has_classes else is_classifier)(model):
        task, other = ("classification", "regression") if has_classes else ("regression", "classification")
        raise TaskError(
            f"The model {type(model).__name__} is made for {other}, but the target calls for {task}. "
            "Pass another `model`, or set `task`."
        )


def matrix(columns: Sequence[Values]) -> np.ndarray:
    """Rows x columns: numbers with NaN, and categories as their codes."""
    return np.array([column.data for column in columns], np.float64).T


def fitted(
    model: Any,
    x: np.ndarray,
    is_category: Sequence[bool],
    y: np.ndarray,
    classes: bool,
    seed: int,
    weights: np.ndarray | None = None,
) -> Any:
    """`model` ("trees", "linear" or an estimator) fitted on a `matrix`."""
    if model == "trees" and classes and len(np.unique(y)) > _MOST_BOOSTED_CLASSES:
        return _forest(x, y, weights, seed)
    categories = np.flatnonzero(is_category).tolist()
    if model == "trees":
        trees = (LGBMClassifier if classes else LGBMRegressor)(
            n_estimators=80,
            num_leaves=15,
            colsample_bytree=0.5,
            min_child_samples=int(np.clip(len(y) // 20, 2, 20)),
            max_bin=63,
            subsample_for_bin=10_000,
            n_jobs=1,
            random_state=seed,
            verbose=-1,
        )
        return trees.fit(x, y, sample_weight=weights, categorical_feature=categories)
    if model == "linear":
        model = LogisticRegression(max_iter=200) if classes else RidgeCV(np.logspace(-3, 3, 7))
    dummies = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_DUMMIES, sparse_output=False)
    numbers = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
    encoder = ColumnTransformer([("categories", dummies, categories)], remainder=numbers)
    is_weighed = weights is not None and has_fit_parameter(model, "sample_weight")
    options = {"model__sample_weight": weights} if is_weighed else {}
    return Pipeline([("encoder", encoder), ("model", clone(model))]).fit(x, y, **options)


def leaning(model: Any, x: np.ndarray) -> np.ndarray:
    """How much a fitted classifier favours the second of two classes."""
    return model.predict_proba(x)[:, 1] if hasattr(model, "predict_proba") else model.decision_function(x)


def constant(labelled: Labelled, metric: str) -> float:
    """What a model without columns predicts."""
    if metric == "accuracy":
        return float(np.bincount(labelled.y, labelled.weights).argmax())
    return float(np.average(labelled.y, weights=labelled.weights))


def _forest(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(30, min_samples_leaf=3, max_leaf_nodes=1024, random_state=seed)
    return make_pipeline(FunctionTransformer(_as_float32), forest).fit(
        x, y, randomforestclassifier__sample_weight=weights
    )


def _as_float32(x: np.ndarray) -> np.ndarray:
    return x.clip(-1e30, 1e30).astype(np.float32)
