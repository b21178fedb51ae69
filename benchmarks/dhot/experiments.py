"""The paper's tables and figures. Each yields titled tables and draws its figures into `out`."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

from benchmarks.dhot.runs import SHARES, clusters, joint, logistic, maps, two_stage

DATA = ("handwritten", "rosmap", "caltech7", "caltech20")
COMPARED = ("LSCCA", "DGCCA", "AECCA", "COMIC", "DHOT (16)", "DHOT (17)")
ABLATED = ("SW (14)", "SW (15)", "HOT (16)", "HOT (17)", "DHOT (16)", "DHOT (17)")
UNREGULARISED = {"regularizer": None, "multiview_weight": 0}


def summary(rows, key):
    """Give 'mean ± deviation (trials)' in per cent."""
    values = [100 * row[key] for row in rows]
    if len(values) < 2:
        return f"{values[0]:.1f} (1)" if values else ""
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f} ({len(values)})"


def paired(runs):
    """Keep the trials that all started runs have, since the split matters more than the method."""
    count = min((len(rows) for rows in runs.values() if rows), default=0)
    return {name: rows[:count] for name, rows in runs.items()}


def column(runs, key):
    return {name: summary(rows, key) for name, rows in runs.items()}


def panels(count, rows=1, height=3.0):
    figure = Figure(figsize=(3.3 * count, height * rows), dpi=80, layout="constrained")
    return figure, figure.subplots(rows, count, squeeze=False)


def table2(results, out):
    table = {}
    for data in DATA:
        n = 5 if data.startswith("caltech") else 20
        runs = {m: results(joint, data, n, m) for m in COMPARED}
        runs["both regularisers off"] = results(joint, data, n, "DHOT (17)", classifier=UNREGULARISED)
        for name, rows in controls(results, data, n).items():
            runs[name] = [{"test": row["5"]} for row in rows]
        table[data] = column(runs, "test")
        if paired(runs) != runs:
            table[f"{data}, common trials"] = column(paired(runs), "test")
    yield "Table 2: joint training, 5% labelled", pd.DataFrame(table)


def controls(results, data, n_trials):
    return {
        "untrained encoders": results(two_stage, data, n_trials, "untrained"),
        "logistic regression": results(logistic, data, n_trials, "logistic"),
    }


def unstratified(results, out):
    runs = {m: results(joint, "handwritten", 20, m, stratified=False) for m in COMPARED[-2:]}
    yield "Table 2 with labels drawn at random", pd.DataFrame({"handwritten": column(runs, "test")})


def choices(results, out):
    settings = {
        "defaults": {},
        "normalize=False": {"normalize": False},
        'regularizer="manifold"': {"classifier": {"regularizer": "manifold"}},
    }
    runs = {name: results(joint, "handwritten", 5, "DHOT (17)", **s) for name, s in settings.items()}
    yield "What the paper leaves open", pd.DataFrame({"validation": column(paired(runs), "validation")})


def curves(results, methods, title, path):
    runs = {}
    for data in DATA:
        n = 3 if data.startswith("caltech") else 10
        found = {m: results(two_stage, data, n, m) for m in methods}
        runs[data] = paired(found | controls(results, data, n))
    runs = {data: found for data, found in runs.items() if any(found[m] for m in methods)}
    if not runs:
        return
    figure, axes = panels(len(runs), height=3.6)
    for (data, found), axis in zip(runs.items(), axes.flat, strict=True):
        for name, rows in found.items():
            means = [100 * np.mean([row[str(p)] for row in rows] or np.nan) for p in SHARES]
            if name in methods:
                axis.plot(SHARES, means, label=name, linewidth=2.5 if name.startswith("DHOT") else 1.2)
            else:
                axis.plot(SHARES, means, ":" if "untrained" in name else "--", color="black", label=name)
        axis.set(title=data, xlabel="labelled (%)", ylabel="accuracy (%)", xticks=SHARES)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path)
    for share in ("5", "25"):
        table = {data: column(found, share) for data, found in runs.items()}
        yield f"{title}, {share}% labelled", pd.DataFrame(table)


def figure2(results, out):
    return curves(results, COMPARED, "Figure 2: two stages", out / "dhot-labels.png")


def figure6(results, out):
    return curves(results, ABLATED, "Figure 6: ablation", out / "dhot-ablation.png")


def table3(results, out):
    for data in ("handwritten", "caltech7"):
        run = partial(results, two_stage, data, 3, "DHOT (17)")
        if rows := run():
            table = {"none": rows} | {view: run(without=view) for view in rows[0]["views"]}
            yield (
                "Table 3: the view left out",
                pd.DataFrame({data: column(paired(table), "5")}),
            )


def plans(results, out):
    """Figures 3, 4 and 7, and Table 4, which times the same runs."""
    methods = ("DHOT (16)", "DHOT (17)", "HOT (17)")
    runs = {d: {m: results(two_stage, d, 1, m) for m in methods} for d in (*DATA, "dsa")}
    runs = {d: {m: rows[0] for m, rows in found.items()} for d, found in runs.items() if all(found.values())}
    times = {d: {m: f"{row['epoch_seconds']:.3f}" for m, row in found.items()} for d, found in runs.items()}
    yield "Table 4: CPU-seconds an epoch", pd.DataFrame(times)
    runs = {data: found for data, found in runs.items() if len(found[methods[0]]["views"]) > 3}
    if not runs:
        return
    figure, axes = panels(len(methods), len(runs), height=2.3)
    for (data, found), line in zip(runs.items(), axes, strict=True):
        for (method, row), axis in zip(found.items(), line, strict=True):
            plan = np.array(row["plan"])
            axis.imshow(plan, cmap="Blues", vmin=0, vmax=1 / len(plan), aspect="auto")
            for (i, j), value in np.ndenumerate(plan):
                colour = "white" if value * len(plan) > 0.6 else "black"
                axis.text(j, i, f"{value:.2f}", ha="center", va="center", size=8, color=colour)
            axis.set(title=f"{method}, {data}", xticks=[], yticks=range(len(plan)), yticklabels=row["views"])
    figure.savefig(out / "dhot-plans.png")


def figure5(results, out):
    for row in results(maps, "handwritten", 1, "DHOT (17)"):
        figure, axes = panels(4, -(-len(row["maps"]) // 4), height=2.8)
        for axis in axes.flat:
            axis.set_axis_off()
        for (name, points), axis in zip(row["maps"].items(), axes.flat, strict=False):
            dots = axis.scatter(*np.transpose(points), c=row["y"], cmap="tab10", s=9, linewidths=0)
            axis.set_title(name)
        axes[-1, -1].legend(*dots.legend_elements(), title="class", ncols=2, loc="center", frameon=False)
        figure.savefig(out / "dhot-tsne.png", dpi=64)
    return ()


def figure8(results, out):
    # option: (its values, its default)
    sweeps = {
        "batch_size": ((200, 400, 1200), 400),
        "n_projections": ((1, 3, 20), 3),
        "n_clusters": ((2, 3, 5), 3),
        "orthogonality_weight": ((0.001, 0.01, 1.0), 0.01),
        "multiview_weight": ((0.001, 0.01, 1.0), 0.01),
    }
    table = {"HOT (17)": {}, "DHOT (17)": {}}
    for option, (values, default) in sweeps.items():
        run, key = (joint, "test") if option.endswith("weight") else (two_stage, "5")
        for value in values:
            setting = {} if value == default else {option: value}
            if setting and option == "multiview_weight":
                setting = {"classifier": setting}
            for method, runs in table.items():
                rows = results(run, "handwritten", 3, method, **setting)
                runs[f"{option}={value}"] = [{"test": row[key]} for row in rows]
    columns = {method: column(paired(runs), "test") for method, runs in table.items()}
    yield "Figure 8: sweeps on Handwritten (the weights under joint training)", pd.DataFrame(columns)


def stability(results, out):
    settings = {
        "defaults": {},
        "beta=0.01": {"beta": 0.01},
        "beta=0.00025 (distances summed over 400 rows)": {"beta": 0.1 / 400},
        "beta=0.01, reference_spread=0.1": {"beta": 0.01, "reference_spread": 0.1},
        "beta=0.01, reference_spread=3": {"beta": 0.01, "reference_spread": 3},
        "beta=0.01, normalize=False": {"beta": 0.01, "normalize": False},
        "pairwise": {"structure": "pairwise"},
    }
    table = {}
    for name, setting in settings.items():
        row = table[name] = {}
        for data in ("handwritten", "planted"):
            rows = results(clusters, data, 4, "DHOT (17)", **setting)
            if len(rows) > 1:
                pairs = combinations([run["clusters"] for run in rows], 2)
                row[f"{data}: peak"] = f"{np.mean([run['peak'] for run in rows]):.2f}"
                agreement = np.mean([adjusted_rand_score(*pair) for pair in pairs])
                row[f"{data}: between seeds"] = f"{agreement:.2f} ({len(rows)})"
                if data == "planted":
                    truth = np.mean([adjusted_rand_score(run["groups"], run["clusters"]) for run in rows])
                    row["with the planted groups"] = f"{truth:.2f}"
    yield "View clusters: adjusted Rand index", pd.DataFrame(table).T


EXPERIMENTS = {
    f.__name__: f
    for f in (choices, table2, unstratified, figure2, figure6, table3, plans, figure5, figure8, stability)
}
