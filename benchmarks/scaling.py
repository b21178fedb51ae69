"""Measure how time, memory and accuracy go with the number of samples, and what several processes gain.

    python benchmarks/scaling.py [--clock cpu] [--estimators NAME...] [PART...]

The parts are growth, disk, sparse, latency and ranks. Each measurement has a fresh process. The data is
written to the temporary folder (TMPDIR), which needs 3 GB and must not be held in memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from timing import samples
from timing.measuring import CLOCKS, apart, seconds, watching

import viewfold as vf

ESTIMATORS = ("Classifier", "Imputer", "Embedding", "Clustering")
N_TEST = 20_000
fresh = partial(apart, start="spawn")


def build(name):
    clusters = [samples.N_CLASSES] if name == "Clustering" else []
    return getattr(vf, f"MultiView{name}")(*clusters, random_state=0)


def apply(model, X):
    return model.predict(X) if hasattr(model, "predict") else model.transform(X)


def judge(name, model, data):
    result = apply(model, data.views("test"))
    if name == "Imputer":
        return data.error(np.hstack([result[view] for view in result.names]))
    judges = {"Classifier": data.accuracy, "Embedding": data.separation}
    return judges.get(name, partial(data.agreement, part="test"))(result)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def gigabytes(count):
    return f"{count / 1e9:.2f}"


def synthetic(root, size):
    """Three views of 100 columns with 30% of them absent, and 1% of the samples labelled."""
    if not (root / str(size)).exists():
        apart(samples.write, root / str(size), size, N_TEST, 0.01)
    return samples.Samples(root / str(size))


def costs(parts, memory):
    return [cell for part in parts for cell in (f"{part['seconds']:.1f}", gigabytes(part[memory]))]


def fit_in_memory(name, data, clock):
    model, X, y = build(name), data.views(), data.labels()
    with watching(clock) as fitting:
        model.fit(X, y)
    with watching(clock) as applying:
        apply(model, X)
    return (fitting, applying), judge(name, model, data)


def growth(root, options):
    header("estimator", "samples", "fit, s", "peak, GB", "apply to all, s", "peak, GB", "held-out result")
    for name in options.estimators:
        for size in options.sizes:
            parts, quality = fresh(fit_in_memory, name, synthetic(root, size), options.clock)
            row(name, f"{size:,}", *costs(parts, "peak"), quality)


def write_h5ad(data):
    import anndata

    for name, x in data.views().items():
        table = anndata.AnnData(x)
        table.obs_names = "s" + table.obs_names
        table[~np.isnan(x[:, 0])].copy().write_h5ad(data.folder / f"{name}.h5ad")


def fit_from_disk(name, paths, data, clock):
    model = build(name)
    with watching(clock) as fitting:
        X = vf.read(paths)
        y = data.labels()[X.ids.str[1:].astype(int)] if X.has_ids else data.labels()
        model.fit(X, y)
    with watching(clock) as applying:
        apply(model, X[:100_000])
    return fitting, applying


def disk(root, options):
    data = synthetic(root, options.sizes[-1])
    if not (data.folder / "c.h5ad").exists():
        apart(write_h5ad, data)
    header("estimator", "files", "read and fit, s", "own peak, GB", "apply to 100,000, s", "own peak, GB")
    for name in options.estimators:
        for pattern in ("train_{}.npy", "{}.h5ad"):
            paths = {view: data.folder / pattern.format(view) for view in samples.NAMES}
            parts = fresh(fit_from_disk, name, paths, data, options.clock)
            row(name, Path(pattern).suffix, *costs(parts, "own"))


def fit_sparse(name, clock):
    model, n = build(name), 100_000
    X = {view: samples.counts(n, 20_000, 0.02, seed) for seed, view in enumerate("ab")}
    with watching(clock) as fitting:
        model.fit(X, np.where(np.arange(n) < n // 100, np.arange(n) % samples.N_CLASSES, np.nan))
    with watching(clock) as applying:
        apply(model, {"a": X["a"][:10_000]})
    return fitting, applying


def sparse(root, options):
    header("estimator", "fit, s", "peak, GB", "apply to 10,000 with one view, s", "peak, GB")
    for name in options.estimators:
        row(name, *costs(fresh(fit_sparse, name, options.clock), "peak"))


def one_sample(data, clock):
    import pandas as pd
    from sklearn.ensemble import RandomForestClassifier

    y, path = data.labels(), data.folder / "model.viewfold"
    frames = {name: pd.DataFrame(x).add_prefix(name) for name, x in data.views().items()}
    vf.save(build("Classifier").fit(vf.Views(frames, link="position"), y), path)
    model, known = vf.load(path), ~np.isnan(y)
    forest = RandomForestClassifier(200, random_state=0).fit(data.joined()[known], y[known])
    arrays = dict(zip(frames, (x[:1] for x in data.complete()), strict=True))
    named = {name: pd.DataFrame(x, ["s0"]).add_prefix(name) for name, x in arrays.items()}
    works = {
        "loaded `MultiViewClassifier`, arrays": partial(model.predict, arrays),
        "loaded `MultiViewClassifier`, frames": partial(model.predict, named),
        "`RandomForestClassifier(200)`, an array": partial(forest.predict, np.hstack([*arrays.values()])),
    }
    times = [[seconds(work, clock) for work in works.values()] for _ in range(100)]
    return list(zip(works, np.median(times, axis=0), strict=True))


def latency(root, options):
    header("one prediction", "median, ms")
    for name, time_taken in fresh(one_sample, synthetic(root, options.sizes[0]), options.clock):
        row(name, f"{1000 * time_taken:.1f}")


def time_steps():
    """Print the seconds of a DHOT step at several sizes; each process under torchrun runs this."""
    from viewfold.methods import DHOT

    with vf.data_parallel() as first:
        for width, hidden, batch, steps in [
            (100, 128, 400, 50),
            (1000, 512, 1000, 10),
            (1000, 1024, 4000, 4),
        ]:
            X = list(np.random.default_rng(0).standard_normal((3, batch, width), dtype=np.float32))
            model, times = DHOT(hidden_sizes=(hidden,), batch_size=batch, device="cpu", random_state=0), []
            for epochs in (1, 1, 1 + steps):  # the first warms up; the second is all that is not a step
                start = time.perf_counter()
                model.set_params(max_epochs=epochs).fit(X)
                times.append(time.perf_counter() - start)
            if first:
                print(width, hidden, batch, (times[2] - times[1]) / steps)


def ranks(root, options):
    """One process against two on this machine, each with one thread; always by the wall clock."""
    launch = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--nproc-per-node"]
    step = ["--no-python", sys.executable, "-c", "import scaling; scaling.time_steps()"]
    settings = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    runs = [
        subprocess.check_output([*launch, count, *step], cwd=Path(__file__).parent, env=settings, text=True)
        for count in "12"
    ]
    header("columns a view", "hidden width", "batch", "one process, ms", "two, ms", "gain")
    for one, two in zip(*(np.loadtxt(run.splitlines()) for run in runs), strict=True):
        times = f"{1000 * one[3]:.1f}", f"{1000 * two[3]:.1f}", f"{one[3] / two[3]:.2f}x"
        row(*(f"{size:,.0f}" for size in one[:3]), *times)


PARTS = {part.__name__: part for part in (growth, disk, sparse, latency, ranks)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--estimators", nargs="+", default=ESTIMATORS, choices=ESTIMATORS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000, 1_000_000])
    parser.add_argument(
        "--clock", choices=CLOCKS, default="wall", help="cpu suits one thread on a busy machine"
    )
    parser.add_argument("--keep", type=Path, help="a folder to keep the data in between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        for part in [PARTS[name] for name in options.parts or PARTS]:
            part(options.keep or Path(root), options)
