"""The job of the data-parallel tests: ``python ranks.py FOLDER`` is rank 0, and forks rank 1."""

import json
import os
import signal
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import viewfold as vf
from viewfold import cli, methods
from viewfold.nn import dataset
from viewfold.nn.checkpoint import checkpoints
from viewfold.nn.distributed import data_parallel
from viewfold.nn.perceptrons import ViewPerceptrons
from viewfold.nn.training import FlatAdam, _Run

ONCE = {"max_epochs": 1, "random_state": 0}
MODELS = {
    "default": vf.MultiViewEmbedding(transport_weight=1.0, **ONCE),
    "DHOT": methods.DHOT(**ONCE),
    "pairwise DHOT": methods.DHOT("pairwise", batch_size=1, **ONCE),
    "DGCCA": methods.DGCCA(**ONCE),
    "AECCA": methods.AECCA(**ONCE),
    "COMIC": methods.COMIC(**ONCE),
    "RMAE": methods.RMAE(**ONCE),
    "CMAE": methods.CMAE(**ONCE),
    "FlowRMAE": methods.FlowRMAE(**ONCE),
    "joint": methods.JointClassifier(methods.DHOT(**ONCE)),
}
LONGER = methods.DHOT(max_epochs=4, random_state=0)


def first_step(model, tables):
    """Give the first gradient of a fit, the rows that linear layers saw, and those read, on the way to it."""
    counts, encode = {"multiplied": 0, "read": 0}, dataset.Dataset.rows

    def count(module, inputs):
        if isinstance(module, torch.nn.Linear):
            counts["multiplied"] += len(inputs[0])

    def perceptrons(module, inputs, forward=ViewPerceptrons.forward):
        counts["multiplied"] += sum(map(len, inputs))
        return forward(module, inputs)

    def rows(data, view, chosen):
        with mock.patch.object(data, "_encoded", wraps=data._encoded) as spy:
            result = encode(data, view, chosen)
        counts["read"] += sum(len(call.args[1]) for call in spy.call_args_list)
        return result

    with (
        mock.patch.object(FlatAdam, "step", side_effect=StopIteration) as step,
        mock.patch.object(ViewPerceptrons, "forward", perceptrons),
        mock.patch.object(dataset, "HELD_CELLS", 0),
        mock.patch.object(dataset.Dataset, "rows", rows),
        torch.nn.modules.module.register_module_forward_pre_hook(count),
    ):
        try:
            model.fit(tables, np.arange(60) % 2)
        except StopIteration:
            return counts | {"gradient": step.call_args.args[0].tolist()}


def main(folder, rank):
    os.environ["RANK"] = str(rank)
    tables = {name: np.load(folder / f"{name}.npy") for name in "abc"}
    train_epoch, epochs = _Run.train_epoch, []

    def epoch_then(stop):
        def run_epoch(run):
            if run.epoch == 2:
                stop()
            train_epoch(run)
            epochs.append(run.epoch)

        return mock.patch.object(_Run, "train_epoch", run_epoch)

    with data_parallel(timeout=60) as first:
        found = {"first": first} | {name: first_step(model, tables) for name, model in MODELS.items()}
        found["unbroken"] = LONGER.fit_transform(tables).tolist()
        for name, seed, shift in [("seeds", rank, 0), ("data", 0, rank)]:
            try:
                methods.DHOT(random_state=seed).fit(tables | {"a": np.roll(tables["a"], shift, axis=0)})
            except vf.ViewfoldError as error:
                found[name] = str(error)

        own = folder / f"disk{rank}"
        try:
            with checkpoints(own, every=0), epoch_then(sys.exit):
                LONGER.fit(tables)
        except SystemExit:
            found["wrote"] = own.exists()
        with checkpoints(own), epoch_then(lambda: None):
            found["resumed"], found["epochs"] = LONGER.fit_transform(tables).tolist(), epochs
        files = [f"{name}={folder / name}.npy" for name in tables]
        options = ["--max-epochs", "1", "--no-report", "-o", str(folder / f"run{rank}")]
        found["status"] = cli.main(["fit", *files, *options])
        (folder / f"{rank}.json").write_text(json.dumps(found))

        with checkpoints(own, every=0), epoch_then(lambda: first or signal.raise_signal(signal.SIGKILL)):
            LONGER.fit(tables)


if __name__ == "__main__":
    main(Path(sys.argv[1]), rank=int(os.fork() == 0))
