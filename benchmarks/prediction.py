"""How well the default classifier predicts."""

import warnings
from typing import Any

from sklearn import datasets
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.timing import print_head, print_row
from mvglm.sklearn import GLMClassifier


def _log_loss(classifier: Any, X: Any, y: Any) -> float:
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
    return -cross_val_score(classifier, X, y, cv=folds, scoring="neg_log_loss").mean()


def classifier() -> bool:
    """Its held-out log loss, beside that of scikit-learn's tuned ridge."""
    names = "iris", "wine", "breast_cancer", "digits"
    sets = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in names}
    sets["Simulated, 150 × 500 × 3"] = datasets.make_classification(
        150, 500, n_informative=20, n_redundant=30, n_classes=3, class_sep=2, random_state=0
    )
    sets["Simulated, 120 × 300 × 4"] = datasets.make_classification(
        120, 300, n_informative=10, n_classes=4, n_clusters_per_class=1, class_sep=2, random_state=1
    )
    tuned = LogisticRegressionCV(scoring="neg_log_loss", max_iter=300)
    print_head("Data", "`GLMClassifier()`", "Scaled `LogisticRegressionCV`")
    met = True
    for name, (X, y) in sets.items():
        ours = _log_loss(GLMClassifier(), X, y)
        with warnings.catch_warnings(action="ignore"):
            theirs = _log_loss(make_pipeline(StandardScaler(), tuned), X, y)
        met &= ours <= 1.05 * theirs
        print_row(name, f"{ours:.3f}", f"{theirs:.3f}")
    return met
