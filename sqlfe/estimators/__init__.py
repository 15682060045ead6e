"""The search and the predictor as scikit-learn estimators."""

from sqlfe.estimators.bayes import BayesClassifier, BayesRegressor
from sqlfe.estimators.transformer import FeatureTransformer

__all__ = ["BayesClassifier", "BayesRegressor", "FeatureTransformer"]
