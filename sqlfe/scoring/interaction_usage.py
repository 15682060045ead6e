"""Which of many columns boosted trees choose to split on."""

from collections.abc import Sequence

import lightgbm
import numpy as np

from sqlfe.scoring.boosting import SETTINGS, objective
from sqlfe.scoring.gain import Residuals

_SETTINGS = {
    "learning_rate": 0.25,
    "feature_fraction": 0.3,
    "max_bin": 31,
    "bin_construct_sample_cnt": 400,
}
_TREES = 20
# Several outputs share this many times the trees of one.
_OUTPUTS = 2.4


def gradients_of(residuals: Residuals) -> np.ndarray:
    """Outputs x rows."""
    return residuals.pairs[:, ::2].T


def usage(
    columns: np.ndarray, is_category: Sequence[bool], targets: np.ndarray, seed: int, trees: int = _TREES
) -> np.ndarray:
    """For each of columns x rows, the gain of the splits on it in models of outputs x rows `targets`.

    A split is judged inside its node, so a column counts even if it only helps on some rows, or helps in
    opposite directions on different ones. Columns that say the same thing share their gain.
    """
    settings = SETTINGS | objective(0) | _SETTINGS | {"seed": seed}
    settings["num_leaves"] = int(np.clip(columns.shape[1] // 100, 10, 24))
    settings["min_data_in_leaf"] = int(np.clip(columns.shape[1] // 40, 3, 30))
    categories = np.flatnonzero(is_category).tolist()
    data = lightgbm.Dataset(
        columns.T, targets[0], categorical_feature=categories, params=settings
    ).construct()
    gains = np.zeros(len(columns))
    for target in targets:
        model = lightgbm.Booster(settings, data.set_label(target))
        for _ in range(round(trees * min(1, _OUTPUTS / len(targets)))):
            model.update()
        gains += model.feature_importance("gain")
    return gains
