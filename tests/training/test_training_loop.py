import math

import numpy as np
import pytest
import torch
from torch import nn

import viewfold as vf
from viewfold.errors import DivergenceError
from viewfold.methods import RMAE
from viewfold.nn import dataset
from viewfold.nn.randomness import Randomness
from viewfold.nn.training import Objective, Schedule, train


class Bowl(Objective):
    """A quadratic loss with scripted held-out losses, which records its weights after each epoch."""

    def __init__(self, held_out=(), factors=(1.0, 1.0)):
        super().__init__()
        self.weights = nn.Parameter(torch.tensor([3.0, -2.0]))
        self.held_out, self.factors, self.visited, self.steps = iter(held_out), factors, [], 0

    def batches(self):
        return self.factors

    def forward(self, factor):
        self.steps += 1
        return {"first": self.weights[0] ** 2, "second": factor * self.weights[1] ** 2}

    def validation_loss(self):
        self.visited.append(self.weights.detach().clone())
        return next(self.held_out, None)


@pytest.mark.parametrize("options", [{}, {"clip": 0.5}, {"anneal": True}])
def test_the_loop_takes_the_steps_of_pytorchs_adam(options):
    schedule, ours, theirs = Schedule(5, 0.1, **options), Bowl(factors=(1, 9)), Bowl()
    train(ours, schedule, Randomness(0))
    optimiser = torch.optim.Adam(theirs.parameters(), 0.1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 5 if schedule.anneal else 10**9)
    for _ in range(5):
        for factor in (1, 9):
            optimiser.zero_grad()
            sum(theirs(factor).values()).backward()
            nn.utils.clip_grad_norm_(theirs.parameters(), schedule.clip or math.inf)
            optimiser.step()
        cosine.step()
    torch.testing.assert_close(ours.weights, theirs.weights)


def test_the_history_has_each_terms_mean_in_each_epoch():
    bowl = Bowl(factors=(1, 3))
    history = train(bowl, Schedule(3, 1e-9), Randomness(0))
    assert history.terms == {"first": [9] * 3, "second": [8] * 3}
    assert (history.loss, history.validation, bowl.training) == ([17] * 3, [], False)


@pytest.mark.parametrize(
    ("losses", "epochs", "best"), [([5, 3, 4, 2, 6, 7, 1], 6, 3), ([1] * 7, 3, 0), (range(7, 0, -1), 7, 6)]
)
def test_training_stops_when_patience_runs_out_and_keeps_the_best_weights(losses, epochs, best):
    bowl = Bowl(losses)
    assert len(train(bowl, Schedule(7, 0.1, patience=2), Randomness(0)).validation) == epochs
    assert torch.equal(bowl.weights, bowl.visited[best])


@pytest.mark.parametrize("factor", [math.nan, math.inf, 1e9])
def test_divergence_stops_at_once_and_names_the_epoch_and_the_term(factor):
    bowl = Bowl(factors=(1, factor, 1))
    with pytest.raises(DivergenceError, match='epoch 1: the "second" loss'):
        train(bowl, Schedule(5, 0.1), Randomness(0))
    assert bowl.steps == 2


def test_a_held_out_loss_that_is_not_a_number_is_divergence():
    with pytest.raises(DivergenceError, match='epoch 2: the "validation" loss'):
        train(Bowl([1, math.nan]), Schedule(5, 0.1), Randomness(0))


def test_weights_that_run_away_are_divergence_before_any_loss_shows_it():
    with pytest.raises(DivergenceError, match='epoch 1: the "first" loss has blown the weights up'):
        train(Bowl(factors=[1]), Schedule(1, 1e6), Randomness(0))


def test_a_huge_learning_rate_is_named(tables):
    with pytest.raises(DivergenceError, match=r"learning_rate, which is 1e\+06"):
        vf.MultiViewEmbedding(learning_rate=1e6, random_state=0).fit(tables)


def test_one_seed_gives_one_result_and_global_state_is_left_alone(tables):
    def embed(seed):
        return vf.MultiViewEmbedding(max_epochs=1, random_state=seed).fit_transform(tables)

    first = embed(0)
    torch.rand(3)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.inference_mode():
        np.testing.assert_array_equal(embed(0), first)
        assert not torch.is_grad_enabled()
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads
    assert not np.allclose(embed(1), first)


def test_views_read_batch_by_batch_give_the_model_of_views_held_in_memory(tables, monkeypatch):
    model = RMAE(max_epochs=2, random_state=0)
    held = model.fit_transform(tables)
    monkeypatch.setattr(dataset, "HELD_CELLS", 0)
    np.testing.assert_allclose(model.fit_transform(tables), held, atol=1e-6)
