"""Scores and times on multi-table tasks, side by side with peers: `python -m benchmarks.multi_table ...`.

    run RUNNERS TASK... --peer khiops=PYTHON --peer getml=PYTHON    one JSON line for each run
    splits RUNNERS TASK --peer khiops=PYTHON                        the same on ten random 70/30 splits
    table LINES [--plot FILE]                                       those lines as a table and a plot

A TASK folder holds Parquet tables and a task.json. RUNNERS is a folder with run_multi.py and run_sqlfe.py,
which give every tool the same tables and score its features with the same LightGBM. Peers open network
ports, so each runs in a network namespace with loopback alone, which takes root.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedShuffleSplit

PEER_OPTIONS = {"khiops": ["--features", "1000"]}
OURS = {"sqlfe default": [], "sqlfe 1000": ["--aggregates", "1000"]}
ISOLATED = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
TIMED_OUT = 124


def our_runs(runners: Path, tasks: list[Path]) -> Iterator[dict]:
    """The first task runs twice, so that imports and loading the kernels are not timed."""
    warm_up = min(tasks, key=lambda task: sum(file.stat().st_size for file in task.iterdir()))
    for tool, options in OURS.items():
        command = [sys.executable, runners / "run_sqlfe.py", *options, warm_up, *tasks]
        lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
        for run in [json.loads(line) for line in lines if line.startswith("{")][1:]:
            kept = {key: run[key] for key in ("task", "metric", "score", "seconds", "n_features")}
            yield {"tool": tool, **kept}


def peer_run(runners: Path, task: Path, peer: str, python: str, limit: int) -> dict:
    command = [python, runners / "run_multi.py", peer, task, *PEER_OPTIONS.get(peer, [])]
    done = subprocess.run(
        [*ISOLATED, "timeout", str(limit), *command],
        capture_output=True,
        text=True,
        env=os.environ | MPI_AS_ROOT,
    )
    if done.returncode == TIMED_OUT:
        return {"tool": peer, "task": task.name, "score": None, "seconds": limit}
    if done.returncode:
        print(done.stderr, file=sys.stderr)
        return {"tool": peer, "task": task.name, "score": None, "seconds": None}
    run = json.loads(done.stdout.splitlines()[-1])
    # Khiops also fits its own predictor, which is no part of making features.
    predictor = {key: run.pop(key) for key in ("snb_score", "snb_fit_s") if key in run}
    seconds = round(sum(value for key, value in run.items() if key.endswith("_s")), 2)
    kept = {key: run[key] for key in ("task", "metric", "score", "fit_s")}
    return {"tool": peer, **kept, "seconds": seconds, **predictor}


def resplit(task: Path, folder: Path, count: int) -> list[Path]:
    """Copies of a classification task, each with its own random split."""
    spec = json.loads((task / "task.json").read_text())
    root = pd.read_parquet(task / f"{spec['root']}.parquet")
    copies = []
    splits = StratifiedShuffleSplit(count, test_size=0.3, random_state=0).split(root, root[spec["target"]])
    for number, (_, test) in enumerate(splits):
        copies.append(copy := folder / f"{task.name}-{number}")
        shutil.copytree(task, copy, copy_function=shutil.copyfile)
        split = np.where(np.isin(np.arange(len(root)), test), "test", "train")
        root.assign(**{spec["split"]: split}).to_parquet(copy / f"{spec['root']}.parquet", index=False)
    return copies


def _cell(score: float, seconds: float) -> str:
    if pd.isna(score):
        return "failed" if pd.isna(seconds) else f"over {seconds:g} s"
    return f"{score:.3f}, {seconds:.1f} s"


def print_table(runs: pd.DataFrame) -> None:
    tools = list(runs["tool"].unique())
    print("| Task | " + " | ".join(tools) + " |\n|---|" + "--:|" * len(tools))
    for task, group in runs.groupby("task", sort=False):
        cells = {run.tool: _cell(run.score, run.seconds) for run in group.itertuples()}
        print(f"| {task} | " + " | ".join(cells.get(tool, "") for tool in tools) + " |")
    print(
        runs.groupby("tool", sort=False)
        .agg(
            mean_score=("score", "mean"),
            seconds=("seconds", "sum"),
            median_features=("n_features", "median"),
        )
        .round(3)
    )


def plot(runs: pd.DataFrame, path: Path) -> None:
    import matplotlib.pyplot as plt

    runs = runs.dropna(subset="score")
    tasks, tools = list(runs["task"].unique()), list(runs["tool"].unique())
    rows = -(-len(tasks) // 4)
    figure, grid = plt.subplots(rows, 4, figsize=(11, 2.5 * rows + 0.4), layout="constrained", squeeze=False)
    for axes, task in zip(grid.flat, tasks, strict=False):
        group = runs[runs["task"] == task]
        for run in group.itertuples():
            marker = "o" if run.tool in OURS else "s"
            axes.scatter(
                run.seconds, run.score, color=f"C{tools.index(run.tool)}", marker=marker, label=run.tool
            )
        metric = group["metric"].iloc[0]
        axes.set(title=task, xscale="log", xlim=(0.1, 100), xlabel="seconds", ylabel=metric.upper())
        axes.margins(y=0.15)
        axes.yaxis.set_inverted(metric == "mae")
    for axes in grid.flat[len(tasks) :]:
        axes.set_axis_off()
    figure.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(tools))
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["run", "splits", "table"])
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PYTHON")
    parser.add_argument("--limit", type=int, default=90, help="seconds that a peer may take on a task")
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    if args.command == "table":
        runs = pd.concat(pd.read_json(path, lines=True) for path in args.paths)
        print_table(runs)
        if args.plot:
            plot(runs, args.plot)
        return
    runners, *tasks = args.paths
    with tempfile.TemporaryDirectory() as folder:
        tasks = resplit(tasks[0], Path(folder), 10) if args.command == "splits" else tasks
        for run in our_runs(runners, tasks):
            print(json.dumps(run), flush=True)
        for peer, python in (given.split("=", 1) for given in args.peer):
            for task in tasks:
                print(json.dumps(peer_run(runners, task, peer, python, args.limit)), flush=True)


if __name__ == "__main__":
    main()
