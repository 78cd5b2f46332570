"""Online aggregation of real-valued forecasts."""

from math import inf, log

from lt_fast._core.validation import check_choice, check_flag, check_probability, check_real
from lt_fast.experts._history import public
from lt_fast.experts._learner import Priors, setting
from lt_fast.experts._losses import LOSSES, check_quantile
from lt_fast.experts._mixture import RULES, Mixture, Recipe
from lt_fast.experts._oracles import Oracle, check_sequence


@public
class Aggregator(Mixture):
    """Forecasts with a weighted mean of the experts, and moves the weights after each outcome.

    No default depends on the data's unit.

    Parameters
    ----------
    rule : {"mlpol", "boa", "hedge", "fixed_share"}, default="mlpol"
        The first two are those of R's opera. "fixed_share" follows a best expert that changes.
    loss : {"squared", "absolute", "percentage", "pinball", "log"}, default="squared"
        "percentage" is abs(error / outcome). "log" takes probabilities, and outcomes from 0 to 1.
    gradient : bool, default=True
        Whether to learn from the loss's tangent at the forecast, and so to compete with the best
        convex mix of the experts. Otherwise it competes with the best single one.
    learning_rate : float, optional
        For "hedge" and "fixed_share", in units of 1 / loss. By default it tunes itself.
    share : float, optional
        For "fixed_share": the part of the weight that returns to the priors after each round. By
        default it is 1 / (t + 1) after round t.
    quantile : float, optional
        For "pinball"; by default 0.5.
    priors : array-like, Series or dict, optional
        Positive starting weights. By default they are equal.
    history : bool or int, default=False
        Keep a snapshot in `history_` after every round, or after every so many.

    Examples
    --------
    >>> from lt_fast.experts import Aggregator
    >>> learner = Aggregator()
    >>> learner.predict({"low": 8.0, "high": 16.0})
    12.0
    >>> for day in range(500):
    ...     learner.update({"low": 8.0, "high": 16.0}, 10.0)
    >>> learner.expert_names_, learner.weights_.round(2)
    (('low', 'high'), array([0.75, 0.25]))
    """

    rule, loss, gradient = setting("rule"), setting("loss"), setting("gradient")
    learning_rate, share, quantile = setting("learning_rate"), setting("share"), setting("quantile")

    def __init__(
        self,
        rule: str = "mlpol",
        loss: str = "squared",
        gradient: bool = True,
        *,
        learning_rate: float | None = None,
        share: float | None = None,
        quantile: float | None = None,
        priors: Priors = None,
        history: int = False,
    ) -> None:
        rule, loss = check_choice(rule, "rule", RULES), check_choice(loss, "loss", LOSSES)
        if learning_rate is not None:
            learning_rate = check_real(learning_rate, "learning_rate", positive=True)
            if rule not in ("hedge", "fixed_share"):
                raise ValueError(f"rule={rule!r} sets its own rates, and takes no learning_rate.")
        if share is not None:
            share = check_probability(share, "share")
            if rule != "fixed_share":
                raise ValueError(f"share applies only to rule='fixed_share'; got rule={rule!r}.")
        super().__init__(
            priors,
            history,
            rule=rule,
            loss=loss,
            gradient=check_flag(gradient, "gradient"),
            learning_rate=learning_rate,
            share=share,
            quantile=check_quantile(quantile, loss),
        )

    def _recipe(self) -> Recipe:
        return Recipe(**self._settings, unit_range=self.loss == "log")

    def loss_bound(self, sequence: Oracle | None = None) -> float:
        """What the theory guarantees that `loss_` does not exceed.

        It is infinite for "mlpol" and "boa", whose published bounds need the range of the losses in
        advance. For "fixed_share", pass a result of `best_sequence` to compare with that.
        """
        if sequence is None or not self._state:
            return super().loss_bound()
        if self.rule != "fixed_share":
            raise ValueError("Only rule='fixed_share' has a bound against a sequence.")
        n_switches = check_sequence(sequence, self.n_rounds_, self.loss, self.quantile)
        return sequence.loss + self._tracking_regret(n_switches)

    def _loss_bound(self) -> float:
        if self.rule == "fixed_share":
            return float(self._charged().min()) + self._tracking_regret(0)
        if self.rule != "hedge":
            return inf
        regrets = self._state["gap"] + self._state["temperature"] * self._surprises()
        return float((self._charged() + regrets).min())

    def _tracking_regret(self, n_switches: int) -> float:
        # No weight is ever below share * prior, so that is the most that a segment can start from.
        per_segment = self._surprises().max() - log(self.share or 1 / (self.n_rounds_ + 1))
        nats = (n_switches + 1) * per_segment + self._state["share_cost"]
        return float(self._state["gap"] + self._state["temperature"] * nats)
