"""The update rules. Other code asks for a rule's traits, and never tests its name."""

from dataclasses import dataclass
from typing import Literal

RuleName = Literal["reg", "bayes", "sgd", "bbb", "bbb-reg"]
Sampling = Literal["none", "activations", "weights"]


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A rule says how a weight's mean and sigma are learned, and gives three options' defaults."""

    rate: float
    gain: float = 0.0
    sampling: Sampling = "none"

    closed_form: bool = False
    """Sigma is learned from the squared gradients (`kernel.dense`)."""
    variational: bool = False
    """Sigma is learned by descent on the free energy (`tensor.variational`)."""
    squared: bool = False
    """The mean's step scales with sigma^2, and not with sigma."""
    adam: bool = False
    """Adam scales the steps, in place of sigma."""
    exact_kl: bool = False
    """The KL to a Gaussian prior is exact, and not estimated at the drawn weights."""

    @property
    def bayesian(self) -> bool:
        """Sigma says something about the weight."""
        return self.closed_form or self.variational


RULES: dict[RuleName, Rule] = {
    # BLLL-REG's step for the mean: mu <- mu - rate * sigma * g.
    "reg": Rule(rate=0.1, gain=10.0, closed_form=True),
    # A diagonal Laplace approximation, updated online: mu <- mu - rate * sigma^2 * g.
    "bayes": Rule(rate=0.03, gain=0.25, closed_form=True, squared=True),
    # The baseline: mu <- mu - rate * g.
    "sgd": Rule(rate=0.01),
    # Bayes by Backprop, with local reparameterisation.
    "bbb": Rule(rate=0.001, sampling="activations", variational=True, adam=True, exact_kl=True),
    # BLLL-REG as published: Algorithm 1.
    "bbb-reg": Rule(rate=0.01, sampling="weights", variational=True),
}
