"""The columns of the training data, under the names that scikit-learn gives them."""

from subspan._typing import Array
from subspan.observations.labels import Axis


class FeaturesInMixin:
    """For an estimator that keeps the axis of its training columns as ``_columns``."""

    _columns: Axis

    @property
    def n_features_in_(self) -> int:
        return self._columns.size

    @property
    def feature_names_in_(self) -> Array:
        labels = self._columns.labels
        if labels is None or labels.inferred_type != "string":
            raise AttributeError("The columns were not named by text.")
        return labels.to_numpy(object)
