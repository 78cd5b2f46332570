"""The multilayer perceptrons."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from lt_fast._core.estimators import check_two_classes, stratified_rows
from lt_fast._core.state import all_or_nothing, public_in
from lt_fast._core.validation import check_real
from lt_fast.neural._estimator import Data, NetworkEstimator, can_stream
from lt_fast.neural._examples import Examples
from lt_fast.neural._layout import LOSSES
from lt_fast.neural._targets import class_numbers, flat_if_single, label_array


@dataclass(eq=False, repr=False)
class MLP(NetworkEstimator):
    _: KW_ONLY
    steps_per_sample: int = 1
    dropout: float | str = "auto"
    shuffle: bool = True

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train on dense or sparse rows.

        Given `X_val` and `y_val`, it stops once their loss no longer falls, and keeps the weights
        with the lowest.
        """
        with all_or_nothing(self):
            self._fit(X, y, sample_weight, (X_val, y_val, sample_weight_val))
        return self


@public_in("lt_fast.neural")
class MLPRegressor(RegressorMixin, MLP):
    """A multilayer perceptron for one or more real outputs.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The units in each hidden layer. With none, the model is linear.
    activation : {"identity", "logistic", "tanh", "relu"} or a sequence of them, default="relu"
        For all hidden layers, or for each.
    solver : str, default="auto"
        "sgd" or "adam", which take mini-batches, or a batch trainer: "gdx", "rprop", "bfgs",
        "lbfgs", "oss", "cg-fr", "cg-pr", "cg-pb", "scg" or "lm". "auto" takes "lm" for a small
        least-squares network without ReLU that has many values to fit for each parameter. Otherwise
        it takes "adam", and suits every other "auto" to the problem's size.
    loss : {"squared_error", "absolute_error"}, default="squared_error"
        A row's loss is a sum over its outputs, halved for the squared error.
    alpha : float or "bayesian", default=1e-4
        A batch's summed loss gains ``alpha / 2`` times the sum of the squared weights. "bayesian"
        lets "lm" choose it by the evidence, and penalises the hidden biases too.
    scale : bool, default=True
        Train on scaled inputs and targets. The loss and the penalty are then in those units.
    batch_size : int or "auto", default="auto"
        Rows for each step of "sgd" or "adam"; for a named solver "auto" is 200. "sgd" with 1 is
        exact per-sample backpropagation.
    learning_rate : {"auto", "constant", "invscaling", "adaptive", "cosine"}, default="auto"
        The schedule of "sgd" and "adam"; for a named solver "auto" is "constant". Before each
        epoch, "invscaling" divides the first rate by ``(t_ + 1) ** power_t``, and "cosine" lowers
        it toward 0 at `max_iter`. "adaptive" divides it by 5 in place of stopping, down to 1e-6.
    learning_rate_init : float or "auto", default="auto"
        The first rate; for a named solver "auto" is 0.001.
    power_t : float, default=0.5
        For "invscaling".
    momentum : float, default=0.9
        For "sgd"; from 0 to 1.
    nesterovs_momentum : bool, default=True
        Whether that momentum is Nesterov's.
    beta_1, beta_2, epsilon : float, default=0.9, 0.999, 1e-8
        For "adam".
    steps_per_sample : int, default=1
        Steps on each row before the next, for "sgd" with ``batch_size=1``.
    dropout : float or "auto", default="auto"
        The chance that "sgd" or "adam" silences a hidden unit for a row; for a named solver "auto"
        is 0.
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    max_iter : int or "auto", default="auto"
        The most epochs or iterations; for a named solver "auto" is 200 epochs or 1,000 iterations.
    tol : float, default=1e-4
        For "sgd" and "adam", the least fall in the loss that counts. A batch trainer stops when no
        derivative is larger (for "lm", than its square), or when 20 iterations change the loss by
        less than this share of it.
    loss_goal : float, default=0.0
        Stop once the loss is this low.
    n_iter_no_change : int, inf or "auto", default="auto"
        "sgd" and "adam" stop after more epochs than this (10) without a gain; under "cosine" with
        no validation set, after twice as many within `tol` of each other. With a validation set, a
        batch trainer stops after this many iterations (6) without a gain.
    early_stopping : bool, default=False
        Hold rows out, stop when their loss no longer falls, and keep the weights with the lowest.
    validation_fraction : float, default=0.1
        The share held out, unless `fit` is given a validation set.
    warm_start : bool, default=False
        Start from the last fit's weights.
    callback : callable, optional
        Called as ``callback(estimator, n_iter)`` after each iteration of `fit`, when the estimator
        can predict. Returning True ends the fit.
    verbose : bool or int, default=False
        Show the progress of `fit`.
    random_state : int, Generator or RandomState, optional
        Seeds the first weights, the order of the rows, dropout and the held-out rows.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, of shape (n_in, n_out), and biases, for raw units. Assign to change
        them. With `scale` the arrays are read-only copies, and otherwise live views.
    network_ : Network
        The same weights: a copy with `scale`, and otherwise the estimator's own.
    solver_ : str
        The solver that ran.
    loss_curve_ : list of float
        The mean loss and penalty of each iteration, those of earlier warm or partial fits included.
    loss_, best_loss_ : float
        That of the weights kept, and the lowest.
    validation_loss_curve_, validation_scores_ : list of float, or None
        The validation rows' mean loss and score after each iteration of the last fit.
    best_validation_score_ : float or None
        The score of the weights kept.
    alpha_ : float
        The penalty's weight.
    effective_parameters_ : float or None
        With ``alpha="bayesian"``, how many parameters the data determine.
    n_iter_, t_ : int
        The iterations of the last fit, and the rows visited in all.
    n_layers_, n_outputs_, out_activation_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> from lt_fast.neural import MLPRegressor
    >>> X = np.linspace(0, 10, 200)[:, None]
    >>> model = MLPRegressor(8, "tanh", solver="lm", random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(2).tolist()
    [1.0]
    """

    @available_if(can_stream)
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one epoch of SGD or Adam over these rows, which may be as few as one."""
        with all_or_nothing(self):
            self._partial_fit(X, y, sample_weight)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Return shape (n_samples,) for one output, and otherwise (n_samples, n_outputs)."""
        return flat_if_single(self._outputs(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@public_in("lt_fast.neural")
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, MLP):
    """A multilayer perceptron for two or more classes, or for several labels a row.

    The outputs are a softmax, or logistic for two classes and for several labels. The other
    parameters and attributes are those of `MLPRegressor`.

    Parameters
    ----------
    loss : {"log_loss", "squared_error", "absolute_error"}, default="log_loss"
        The cross-entropy, or an error of the probabilities.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by its class's. "balanced" gives all classes the same total.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of `predict_proba`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from lt_fast.neural import MLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MLPClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.solver_, model.score(X[1::2], y[1::2]) > 0.95
    ('adam', True)
    """

    _: KW_ONLY
    loss: str = "log_loss"
    class_weight: dict | str | None = None

    _losses: ClassVar = LOSSES
    _scales_targets: ClassVar = False

    @available_if(can_stream)
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Take one epoch of SGD or Adam over these rows, which may be as few as one.

        The first call needs all the `classes`, unless `y` has a column for each label.
        """
        classes = list(classes) if isinstance(classes, set) else classes
        with all_or_nothing(self):
            if not self.__sklearn_is_fitted__():
                self._declared = classes
            elif classes is not None and set(np.ravel(classes).tolist()) != self._numbers.keys():
                raise ValueError(f"classes={classes!r} differs from classes_, {self.classes_!r}.")
            self._partial_fit(X, y, sample_weight)
        return self

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each row's likeliest class, or a column of 0 and 1 for each label."""
        outputs = self._outputs(X)
        if self._multilabel:
            return (outputs > 0).astype(int)
        return self.classes_.take(_class_numbers_of(outputs, 0))

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return a probability for each of `classes_`."""
        outputs = self._outputs(X)
        if outputs.shape[1] == 1:
            return expit(np.concatenate((-outputs, outputs), axis=1))
        return expit(outputs) if self._multilabel else outputs

    def predict_log_proba(self, X: ArrayLike) -> NDArray:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _encode(self, y: Any, n_rows: int, reset: bool, name: str = "y") -> NDArray:
        labels = label_array(y, n_rows, name)
        if reset:
            self._multilabel, codes = labels.ndim == 2, None
            if self._multilabel:
                self.classes_ = np.arange(labels.shape[1])
            elif "_declared" not in vars(self):
                self.classes_, codes = check_two_classes(labels, name)
            elif self._declared is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            else:
                self.classes_, _ = check_two_classes(np.ravel(self._declared), "classes")
            self.__dict__.pop("_declared", None)
            self._numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
            if codes is not None:
                return codes.astype(float)[:, None]
        if labels.shape[1:] != ((len(self.classes_),) if self._multilabel else ()):
            wanted = f"{len(self.classes_)} columns" if self._multilabel else "one column"
            raise ValueError(f"{name} must have {wanted}, as before; got shape {labels.shape}.")
        if self._multilabel:
            return np.ascontiguousarray(labels, float)
        return class_numbers(labels, self._numbers, name)

    def _output_layer(self, y: NDArray) -> tuple[int, str]:
        if self._multilabel or len(self.classes_) == 2:
            return y.shape[1], "logistic"
        return len(self.classes_), "softmax"

    def _weigh(self, y: NDArray, weights: NDArray | None, streaming: bool) -> NDArray | None:
        if self.class_weight is None:
            return weights
        if self._multilabel:
            raise ValueError("class_weight needs one label a row; use sample_weight.")
        codes, factors = y[:, 0].astype(np.intp), np.ones(len(self.classes_))
        if isinstance(self.class_weight, dict):
            for label, factor in self.class_weight.items():
                if label not in self._numbers and len(self._numbers.keys() - self.class_weight):
                    raise ValueError(f"class_weight names {label!r}, which is not in classes_.")
                if label in self._numbers:
                    factors[self._numbers[label]] = check_real(factor, "Each class_weight")
        elif not (isinstance(self.class_weight, str) and self.class_weight == "balanced"):
            raise ValueError(
                f'class_weight must be None, "balanced" or a dict; got {self.class_weight!r}.'
            )
        elif streaming:
            raise ValueError('partial_fit cannot know class_weight="balanced"; give a dict.')
        else:
            totals = np.bincount(codes, weights, len(factors))
            np.divide(totals.sum(), np.count_nonzero(totals) * totals, factors, where=totals > 0)
        return factors[codes] if weights is None else factors[codes] * weights

    def _hold_out(self, data: Data, count: int, rng: np.random.Generator) -> NDArray:
        if self._multilabel:
            return super()._hold_out(data, count, rng)
        rows = np.arange(len(data.y)) if data.weights is None else np.flatnonzero(data.weights)
        return stratified_rows(data.y[:, 0], rows, count, rng)

    def _score_outputs(self, examples: Examples, outputs: NDArray) -> float:
        targets, weights = examples.visited()
        if self._multilabel:
            return float(np.average(((outputs > 0.5) == targets).all(axis=1), weights=weights))
        return float(np.average(_class_numbers_of(outputs, 0.5) == targets[:, 0], weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _class_numbers_of(outputs: NDArray, even: float) -> NDArray:
    return (outputs.ravel() > even).view(np.int8) if outputs.shape[1] == 1 else outputs.argmax(1)
