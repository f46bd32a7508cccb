"""The posterior is every weight's Gaussian, in flat arrays that the kernel and torch both view."""

import math
import zlib
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamcl.learner.architecture import convolutions, dense_names, embedding_size, film_name
from streamcl.learner.kernel.arrays import FREE
from streamcl.learner.kernel.dense import relax_in_place
from streamcl.learner.shapes import aligned_zeros
from streamcl.numerics.simd import NARROW
from streamcl.results import LayerSigma
from streamcl.schema.features import Features
from streamcl.schema.options import Options

DENSE_SPREAD = 0.5  # Of He's initialisation. Smaller weights are overruled sooner in one pass.
SIGMAS_MAX = 4096  # For each layer's quantiles; a larger layer is sampled evenly.
ADAM_FIELDS = ("mu_mean", "mu_square", "rho_mean", "rho_square")


class Block(NamedTuple):
    """A layer: its bias in row 0 and a row for each input. For FiLM: scales, then shifts."""

    role: Literal["body", "head", "film"]
    head: int | None  # None if all tasks share it.
    at: int
    rows: int
    units: int

    @property
    def stride(self) -> int:
        return self.units + -self.units % NARROW

    @property
    def end(self) -> int:
        return self.at + self.rows * self.stride


def plan_blocks(options: Options, input_rows: int, outputs: int, heads: int) -> dict[str, Block]:
    body = [(c.name, 1 + c.inputs * c.size**2, c.outputs) for c in convolutions(options)]
    rows = 1 + embedding_size(options) if body else input_rows
    for name, units in zip(dense_names(options, 0), options.hidden, strict=False):
        body.append((name, rows, units))
        rows = 1 + units
    blocks, at = {}, 0
    for name, body_rows, units in body:
        blocks[name] = Block("body", None, at, body_rows, units)
        at = blocks[name].end
    for head in range(heads):
        blocks[f"head/{head}"] = Block("head", head, at, rows, outputs)
        at = blocks[f"head/{head}"].end
        for name, _, units in body if "film" in options.snapshots else ():
            blocks[film_name(name, head)] = Block("film", head, at, 2, units)
            at = blocks[film_name(name, head)].end
    return blocks


def weight_count(blocks: dict[str, Block]) -> int:
    return next(reversed(blocks.values())).end


class Posterior:
    """The network's posterior. `arrays` has a value for each weight under each of these keys:

    mu       the mean
    sigma    the standard deviation, as a share of the option `sigma0`; 0 freezes the weight
    anchor   the prior's mean: where mu started, or where it stood at the last "vcl" boundary
    prior    under "vcl", the prior's sigma; 0 until a boundary has set it
    owner    under "prn", which closing claimed the weight, or FREE
    rho      under the variational rules: sigma0 * sigma = log(1 + exp(rho))
    and, under "bbb", Adam's moments.
    """

    def __init__(
        self,
        options: Options,
        features: Features,
        outputs: int,
        heads: int,
        before: "Posterior | None",
        spare_rows: int = 0,
    ) -> None:
        """Keep what was learned `before`. The first layer has room for `spare_rows` more."""
        self.options, self._sizes = options, (outputs, heads)
        self._rows_max = features.rows + spare_rows
        self._room = plan_blocks(options, self._rows_max, outputs, heads)
        self.blocks = self._placed(features)
        size = weight_count(self._room)
        names = ["mu", "sigma", "anchor"] + ["prior"] * ("vcl" in options.snapshots)
        names += ["rho"] * options.update_rule.variational
        names += ADAM_FIELDS * options.update_rule.adam
        self.arrays: dict[str, NDArray[Any]] = {name: aligned_zeros(size) for name in names}
        if "prn" in options.snapshots:
            self.arrays["owner"] = np.full(size, FREE, np.uint8)
        blocks = list(self.blocks.items())
        if before and blocks[: len(before.blocks)] == list(before.blocks.items()):
            end = weight_count(before.blocks)  # Only heads have come, so the rest is copied whole.
            for field, array in self.arrays.items():
                array[:end] = before.arrays[field][:end]
            del blocks[: len(before.blocks)]
        for name, block in blocks:
            old = before.blocks.get(name) if before else None
            if old is None or (old.rows, old.units) != (block.rows, block.units):
                self._start(name, features)
            if before and old:
                kept = slice(old.rows), slice(min(old.units, block.units))
                for field in self.arrays:
                    self.view(field, name)[kept] = before.view(field, name)[kept]

    def has_room(self, features: Features) -> bool:
        return features.rows <= self._rows_max

    def extend(self, features: Features) -> None:
        """Use spare rows for new features, whose weights start at zero."""
        before, self.blocks = self.blocks, self._placed(features)
        for name, block in before.items():
            if self.blocks[name].rows > block.rows:
                self.restart(name, slice(block.rows, None))

    def stored(self, field: str) -> NDArray[Any]:
        """Give a field without its spare rows. If there are none, that is the array itself."""
        array = self.arrays[field]
        if self.blocks == self._room:
            return array
        return np.concatenate([array[block.at : block.end] for block in self.blocks.values()])

    def view(self, field: str, name: str) -> NDArray[Any]:
        block = self.blocks[name]
        flat = self.arrays[field][block.at : block.end]
        return flat.reshape(block.rows, block.stride)[:, : block.units]

    def body(self) -> list[str]:
        return [name for name, block in self.blocks.items() if block.role == "body"]

    def sigma_quantiles(self, head: int) -> list[LayerSigma]:
        layers = []
        for name in [*self.body(), f"head/{head}"]:
            sigma = self.view("sigma", name)
            if sigma.size:
                picked = np.sort(sigma.flat[:: sigma.size // SIGMAS_MAX | 1])
                p10, p50, p90 = (float(picked[len(picked) * tenths // 10]) for tenths in (1, 5, 9))
                layers.append(LayerSigma(layer=name.partition("/")[0], p10=p10, p50=p50, p90=p90))
        return layers

    def restart(self, name: str, chosen: NDArray[np.bool_] | slice) -> None:
        """Put some of a block's weights back as they were before they learned."""
        self.view("mu", name)[chosen] = self.view("anchor", name)[chosen]
        self.view("sigma", name)[chosen] = 1
        first_rho = self.options.sigma0 + math.log(-math.expm1(-self.options.sigma0))
        for field in self.arrays.keys() & {"rho", *ADAM_FIELDS}:
            self.view(field, name)[chosen] = first_rho if field == "rho" else 0

    def become_prior(self) -> None:
        """Make what has been learned the prior of later learning, as VCL does."""
        self.arrays["anchor"][:] = self.arrays["mu"]
        sigma = self.arrays["sigma"]
        self.arrays["prior"][:] = sigma * (sigma != 1)  # What has learned nothing keeps its first.

    def relax(self, head: int, samples: int) -> None:
        """Apply `samples` samples' worth of the leak, the pull and VCL's KL, on a head's path."""
        options, arrays = self.options, self.arrays
        leak = -math.expm1(-samples / options.horizon)
        # p = 1 + gain * (sum of g^2), so p / gain is the precision in the units of the log loss.
        kl = options.beta * options.rate / (max(options.gain, 1e-9) * options.kl_samples)
        for block in self.blocks.values():
            if block.head in (None, head):
                span, pulled = slice(block.at, block.end), samples * (block.role != "film")
                prior = arrays.get("prior", arrays["mu"][:0])[span]
                mu, sigma, anchor = (arrays[field][span] for field in ("mu", "sigma", "anchor"))
                relax_in_place(mu, sigma, anchor, prior, leak, pulled * options.pull, pulled * kl)

    def _placed(self, features: Features) -> dict[str, Block]:
        if features.rows == self._rows_max:
            return self._room
        blocks = plan_blocks(self.options, features.rows, *self._sizes)
        return {name: block._replace(at=self._room[name].at) for name, block in blocks.items()}

    def _start(self, name: str, features: Features) -> None:
        block, options, anchor = self.blocks[name], self.options, self.view("anchor", name)
        if block.role == "film":
            anchor[0] = 1
            self.restart(name, slice(None))
            if options.film != "both":
                self.view("sigma", name)[int(options.film == "scale")] = 0
            return
        rows = np.arange(1, block.rows)
        if options.network == "mlp" and name == dense_names(options, block.head or 0)[0]:
            # Knots and later features start at zero, so that their coming disturbs nothing.
            rows = features.founding_inputs()
        # Unit by unit, so that a class gets the same weights whenever it comes.
        random = np.random.default_rng([options.seed, zlib.crc32(name.encode())])
        spread = math.sqrt(2 / max(len(rows), 1))
        if name.startswith(("dense", "head")):
            spread *= DENSE_SPREAD ** (2 if block.role == "head" else 1)
        anchor[rows] = spread * random.standard_normal((block.units, len(rows)), np.float32).T
        self.restart(name, slice(None))
