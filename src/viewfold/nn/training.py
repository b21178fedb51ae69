"""The one training loop."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim.adam import adam

from viewfold.errors import DivergenceError
from viewfold.nn import distributed
from viewfold.nn.checkpoint import Checkpoint, State
from viewfold.nn.fingerprint import fingerprint
from viewfold.nn.randomness import Randomness

EXPLOSION = 1e6
"""A loss this many times its first value has diverged, even while it is finite."""
RUNAWAY = 1e4
"""So have weights this many times their first size, even under a loss that is bounded."""


class Objective(nn.Module):
    """A network with its data and its loss. It holds every parameter that training should move.

    Whatever changes during training must be a parameter, a buffer or the fit's `Randomness`: a checkpoint
    holds nothing else.
    """

    def batches(self) -> Iterable[Any]:
        """Give one epoch of batches."""
        raise NotImplementedError

    def forward(self, batch: Any) -> dict[str, Tensor]:
        """Give the loss as named terms, already weighted."""
        raise NotImplementedError

    def validation_loss(self) -> float | None:
        """Give the loss on held-out samples, or None to train for all epochs."""
        return None


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train.

    Attributes
    ----------
    patience
        Stop after this many epochs without a better validation loss, and keep the best weights.
    anneal
        Lower the learning rate along a cosine, to nearly zero at the last epoch.
    clip
        The largest norm that a gradient may have.
    """

    max_epochs: int
    learning_rate: float
    patience: int = 10
    anneal: bool = False
    clip: float | None = None
    verbose: bool = False


@dataclass
class History:
    """The mean of each loss term, and the validation loss if there is one, in each epoch."""

    terms: dict[str, list[float]]
    validation: list[float]

    @property
    def loss(self) -> list[float]:
        """The total loss in each epoch."""
        return [sum(values) for values in zip(*self.terms.values(), strict=True)]


class FlatAdam:
    """Adam on one vector that all the parameters are views of, so that a step is one kernel."""

    def __init__(self, parameters: list[nn.Parameter], schedule: Schedule) -> None:
        self.parameters, self.schedule = parameters, schedule
        self.weights = parameters_to_vector(parameters).detach()
        vector_to_parameters(self.weights, parameters)
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = self.weights.new_zeros((), dtype=torch.float32)

    def gradient(self, loss: Tensor) -> Tensor:
        """Differentiate a loss with respect to the vector."""
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return distributed.average(torch.cat([part.reshape(-1) for part in parts]))

    def step(self, gradient: Tensor, learning_rate: float) -> None:
        """Move the weights."""
        if self.schedule.clip is not None:
            gradient *= (self.schedule.clip / gradient.norm()).clamp(max=1)
        adam(
            [self.weights], [gradient], [self.mean], [self.square], [], [self.steps],
            fused=True, amsgrad=False, beta1=0.9, beta2=0.999, lr=learning_rate, eps=1e-8, maximize=False,
            weight_decay=0.0,
        )  # fmt: skip


class _Run:
    """A training between two epochs: all that a checkpoint holds."""

    def __init__(self, objective: Objective, schedule: Schedule, randomness: Randomness) -> None:
        self.objective, self.schedule, self.randomness = objective, schedule, randomness
        self.optimiser = FlatAdam([p for p in objective.parameters() if p.requires_grad], schedule)
        self.history, self.epoch, self.limit = History({}, []), 0, math.inf
        self.best = self.optimiser.weights.clone()
        self.largest_weight = RUNAWAY * (1 + self.best.abs().max())

    @property
    def finished(self) -> bool:
        losses = self.history.validation
        stale = len(losses) - 1 - losses.index(min(losses)) if losses else -1
        return self.epoch >= self.schedule.max_epochs or stale >= self.schedule.patience

    def train_epoch(self) -> None:
        rate, losses = self.schedule.learning_rate, []
        if self.schedule.anneal:
            rate *= (1 + math.cos(math.pi * self.epoch / self.schedule.max_epochs)) / 2
        self.epoch += 1
        self.objective.train()
        for batch in self.objective.batches():
            terms = self.objective(batch)
            stacked = torch.stack(list(terms.values()))
            losses.append(stacked.detach())
            if stacked.is_cpu or self.limit == math.inf:  # on a GPU, looking would stall every step
                self._check(dict(zip(terms, stacked.tolist(), strict=True)))
            self.optimiser.step(self.optimiser.gradient(stacked.sum()), rate)
        means = dict(zip(terms, torch.stack(losses).mean(dim=0).tolist(), strict=True))
        self._check(means)
        if not self.optimiser.weights.abs().max() < self.largest_weight:
            self._diverge(max(means, key=means.__getitem__), "has blown the weights up")
        for name, value in means.items():
            self.history.terms.setdefault(name, []).append(value)

    @torch.no_grad()
    def validate(self) -> None:
        loss = self.objective.eval().validation_loss()
        if loss is None:
            return
        loss = distributed.average(
            torch.tensor(loss, dtype=torch.float64)
        ).item()  # so all ranks stop at once
        if not math.isfinite(loss):  # a large one may be the work of one held-out outlier
            self._check({"validation": loss})
        if loss < min(self.history.validation, default=math.inf):
            self.best.copy_(self.optimiser.weights)
        self.history.validation.append(loss)

    def _check(self, terms: dict[str, float]) -> None:
        """Stop on divergence. The first step sets the limit for the later ones."""
        for name, value in terms.items():
            if not abs(value) < self.limit:
                self._diverge(name, f"is {value:.3g}")
        if self.limit == math.inf:
            self.limit = EXPLOSION * (1 + sum(map(abs, terms.values())))

    def _diverge(self, term: str, symptom: str) -> None:
        raise DivergenceError(
            f'Training diverged in epoch {self.epoch}: the "{term}" loss {symptom}.\n'
            f"Lower learning_rate, which is {self.schedule.learning_rate:g}."
        )

    def _tensors(self) -> State:
        moving = {name: getattr(self.optimiser, name) for name in ("weights", "mean", "square", "steps")}
        return moving | {"best": self.best} | dict(self.objective.named_buffers("objective"))

    def state(self) -> State:
        numbers = [self.epoch, self.limit, vars(self.history), self.randomness.numpy.bit_generator.state]
        return {
            name: tensor.to("cpu", copy=True).contiguous() for name, tensor in self._tensors().items()
        } | {
            "numbers": torch.frombuffer(bytearray(json.dumps(numbers).encode()), dtype=torch.uint8),
            "generator": self.randomness.torch.get_state(),
        }

    def restore(self, state: State) -> None:
        self.epoch, self.limit, history, draws = json.loads(state["numbers"].numpy().tobytes())
        self.history, self.randomness.numpy.bit_generator.state = History(**history), draws
        self.randomness.torch.set_state(state["generator"])
        for name, tensor in self._tensors().items():
            tensor.copy_(state[name])


@torch.inference_mode(False)
@torch.enable_grad()
def train(
    objective: Objective, schedule: Schedule, randomness: Randomness, title: str = "Training"
) -> History:
    """Minimise an objective with Adam, on the device of `randomness`, and leave it in evaluation mode.

    Inside `viewfold.checkpoints` it saves and resumes, and inside `viewfold.data_parallel` ranks share it.

    Raises
    ------
    DivergenceError
        As soon as a loss term is not finite or has exploded.
    """
    run = _Run(objective.to(randomness.device), schedule, randomness)
    checkpoint = Checkpoint(objective, schedule, randomness)
    with (
        distributed.sharing(objective, lambda: fingerprint(objective, schedule, randomness)()),
        Progress(console=Console(stderr=True), transient=True, disable=not schedule.verbose) as progress,
    ):
        if saved := checkpoint.load():
            run.restore(saved)
        bar = progress.add_task(title, total=schedule.max_epochs, completed=run.epoch)
        while not run.finished:
            run.train_epoch()
            run.validate()
            checkpoint.save(run.state, run.finished)
            progress.advance(bar)
    if run.history.validation:
        run.optimiser.weights.copy_(run.best)
    objective.eval()
    return run.history
