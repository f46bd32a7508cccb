"""The slow forces that keep a network able to learn."""

from streamcl.learner.kernel.arrays import Floats
from streamcl.learner.kernel.jit import entry
from streamcl.learner.kernel.simd import NARROW, fma, load, narrow, smaller, splat, sqrt, store


@entry
def relax_in_place(
    mu: Floats, sigma: Floats, anchor: Floats, prior: Floats, leak: float, pull: float, kl: float
) -> None:
    """Move precisions p = 1 / sigma^2 toward the prior's, p0, and means toward their anchors.

        p  <- p + leak * (p0 - p)
        mu <- mu + f / (1 + f) * (anchor - mu)       f = sigma * (pull + kl * p0)

    `prior` holds VCL's sigmas. Where it is 0, or if it is empty, p0 is 1 and there is no KL.
    Frozen weights stay as they are.
    """
    one = splat(narrow(), 1.0)
    for at in range(0, len(mu), NARROW):
        spread, mean = load(one, sigma, at), load(one, mu, at)
        p0, held = one, narrow()
        if len(prior):
            prior_sigma = load(one, prior, at)
            held = smaller(prior_sigma * splat(one, 1e30), one)  # 1 where there is a prior, else 0.
            p0 = one / fma(prior_sigma, prior_sigma, one - held)
        force = spread * fma(splat(one, kl) * held, p0, splat(one, pull))
        store(fma(force / (one + force), load(one, anchor, at) - mean, mean), mu, at)
        store(spread / sqrt(fma(splat(one, leak), spread * spread * p0 - one, one)), sigma, at)
