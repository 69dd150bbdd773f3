"""Classifiers that scikit-learn fits, kept as plain arrays so that a saved one holds no code."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from scipy.special import softmax

from leaklab.analysis.profiling.beam import Floats
from leaklab.analysis.profiling.schemes import Integers

Method = Literal["lda", "forest", "mlp"]
METHODS: tuple[Method, ...] = get_args(Method)

_MOST_EXAMPLES = 30_000  # For the forest and the MLP, whose training time grows with them.
_TREES, _DEPTH, _HIDDEN, _EPOCHS = 40, 14, 32, 30


@dataclass(frozen=True)
class Templates:
    """Gaussian templates with one pooled covariance, which is linear discriminant analysis."""

    weights: Floats
    bias: Floats

    method: ClassVar[Method] = "lda"

    def probabilities(self, points: Floats) -> Floats:
        return np.asarray(softmax(points @ self.weights + self.bias, axis=1))


@dataclass(frozen=True)
class Perceptron:
    """One hidden layer of rectifiers."""

    hidden_weights: Floats
    hidden_bias: Floats
    weights: Floats
    bias: Floats

    method: ClassVar[Method] = "mlp"

    def probabilities(self, points: Floats) -> Floats:
        hidden = (points @ self.hidden_weights + self.hidden_bias).clip(0)
        return Templates(self.weights, self.bias).probabilities(hidden)


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, end to end. A leaf is its own child."""

    roots: Integers
    feature: Integers
    threshold: Floats
    children: Integers
    shares: Floats

    method: ClassVar[Method] = "forest"

    def probabilities(self, points: Floats) -> Floats:
        nodes, rows = np.tile(self.roots, (len(points), 1)), np.arange(len(points))[:, None]
        for _ in range(_DEPTH):
            above = points[rows, self.feature[nodes]] > self.threshold[nodes]
            nodes = self.children[nodes, above.astype(np.intp)]
        return np.asarray(self.shares[nodes].mean(axis=1))


Classifier = Templates | Perceptron | Forest


def separation(samples: Floats, labels: Integers) -> Floats:
    """For each column, the variance between classes over the variance within them."""
    members = (labels == np.unique(labels)[:, None]).astype(samples.dtype)
    counts, centred = members.sum(axis=1), samples - samples.mean(axis=0)
    between = ((members @ centred) ** 2 / counts[:, None]).sum(axis=0)
    total = (centred**2).sum(axis=0)
    return np.asarray(between / np.maximum(total - between, 1e-6 * total + 1e-30))


def points_of_interest(samples: Floats, labels: Integers, count: int) -> Integers:
    """The columns that best separate some pair of classes, taken from each pair in turn.

    Ranking by all classes at once could spend every point on the one decision that leaks most.
    """
    classes = np.unique(labels)
    means = np.array([samples[labels == each].mean(axis=0) for each in classes])
    spread = np.sqrt(samples.var(axis=0) / (1 + separation(samples, labels))) + 1e-30
    first, second = np.triu_indices(len(classes), 1)
    turns = np.argsort(-np.abs(means[first] - means[second]) / spread, axis=1).T.ravel()
    return np.sort(turns[np.sort(np.unique(turns, return_index=True)[1])[:count]])


def fit_classifier(
    method: Method, points: Floats, labels: Integers, classes: int, seed: int = 0
) -> Classifier:
    """`points` should be standardised. A class without examples gets no probability."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.neural_network import MLPClassifier

    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    seen = np.unique(labels)
    if len(seen) < 2:
        raise ValueError("The training traces all take the same decision.")
    some = np.random.default_rng(seed).permutation(len(labels))[:_MOST_EXAMPLES]
    state = seed % 2**32
    if method == "lda":
        lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01).fit(points, labels)
        return Templates(*_for_all(lda.coef_.T, lda.intercept_, seen, classes))
    if method == "mlp":
        net = MLPClassifier((_HIDDEN,), alpha=0.01, learning_rate_init=0.003, random_state=state)
        for _ in range(_EPOCHS):
            net.partial_fit(points[some], labels[some], classes=seen)
        output = _for_all(net.coefs_[1], net.intercepts_[1], seen, classes)
        return Perceptron(net.coefs_[0], net.intercepts_[0], *output)
    forest = RandomForestClassifier(
        _TREES, max_depth=_DEPTH, min_samples_leaf=3, random_state=state
    )
    forest.fit(points[some], labels[some])
    return _as_arrays([each.tree_ for each in forest.estimators_], forest.classes_, classes)


def _for_all(weights: Floats, bias: Floats, seen: Integers, classes: int) -> tuple[Floats, Floats]:
    """With a column for every class. For two classes, scikit-learn keeps the second's alone."""
    all_weights, all_bias = np.zeros((len(weights), classes)), np.full(classes, -1e9)
    all_bias[seen] = 0
    kept = seen[-len(bias) :]
    all_weights[:, kept], all_bias[kept] = weights, bias
    return all_weights, all_bias


def _as_arrays(trees: list[Any], seen: Integers, classes: int) -> Forest:
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])
    children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
    root_of = np.repeat(roots[:-1], np.diff(roots))[:, None]
    shares = np.zeros((roots[-1], classes))
    shares[:, seen] = np.vstack([tree.value[:, 0] for tree in trees])
    return Forest(
        roots=roots[:-1],
        feature=np.concatenate([tree.feature for tree in trees]).clip(0),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        children=np.where(children < 0, np.arange(roots[-1])[:, None], children + root_of),
        shares=shares / shares.sum(axis=1, keepdims=True),
    )
