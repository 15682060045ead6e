from sklearn.utils.estimator_checks import parametrize_with_checks

import sqlfe


@parametrize_with_checks([sqlfe.FeatureTransformer(), sqlfe.BayesClassifier(), sqlfe.BayesRegressor()])
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)
