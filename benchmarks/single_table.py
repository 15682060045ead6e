"""Score and time the Interactions stage: `python benchmarks/single_table.py COMMAND ...`.

    scores RUNNERS TASK...   test scores by the peers' own runner, as JSON lines
    table RUNNERS LINES      those lines as a table, beside the peers' recorded runs
    expand RUNNERS TASK...   expand-and-reduce on the best fifth of pairs, against all pairs
    ranks TASK               where a pair that makes up the target is ranked, by each estimator
    wide                     time and memory on 100,000 rows x 1,000 columns

A TASK folder holds data.parquet and a task.json with `target`, `task`, `categorical` and `metric`.
RUNNERS is a folder with run_single.py, whose `load` and `evaluate` also scored the peers, and with
their results in single_results.jsonl.
"""

import argparse
import itertools
import json
import resource
import runpy
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import sqlfe

PLANTED = {
    "a + b": lambda a, b: a + b,
    "a * b": lambda a, b: a * b,
    "sin(a^2 + ab + b^2)": lambda a, b: np.sin(a**2 + a * b + b**2),
    "exp(abs(max(a, b)))": lambda a, b: np.exp(np.abs(np.maximum(a, b))),
}


def warehouse(frame, categorical=()):
    frame = frame.astype(dict.fromkeys(categorical, "string"))
    return sqlfe.connect({"data": pa.Table.from_pandas(frame)}, relationships=[], time_columns={})


def scored(runner, task, seed, models, stages=None):
    """A record for each of `models`, which share one search. Times run from connecting to transforming."""
    train, test, spec = runner["load"](task, seed)
    target, y_test = spec["target"], test.pop(spec["target"])
    wall, cpu = time.perf_counter(), time.process_time()
    wh, model = warehouse(train, spec["categorical"]), "linear" if models == ["linear"] else "trees"
    features = sqlfe.discover(
        wh, table="data", target=target, task=spec["task"], holdout=0, seed=seed, model=model, stages=stages
    )
    new = [
        features.transform(rows).select(features.names).to_pandas()
        for rows in (wh, warehouse(test, spec["categorical"]))
    ]
    run = {"task": task.name, "seed": seed, "features": len(features.names)}
    run |= {"seconds": round(time.perf_counter() - wall, 2), "cpu": round(time.process_time() - cpu, 2)}
    y = train.pop(target)
    for model in models:
        # Without a new feature the score is the raw columns', which the peers' results hold.
        score = None
        if features.names:
            score = round(
                runner["evaluate"](train.join(new[0]), test.join(new[1]), y, y_test, spec, model), 4
            )
        yield run | {"model": model, "score": score}


def load_runner(folder):
    runner = runpy.run_path(str(folder / "run_single.py"))
    # The scores are the same on one thread, and two spin against each other on a busy machine.
    runner["LIGHTGBM"]["n_jobs"] = 1
    return runner


def scores(args):
    runner = load_runner(args.runners)
    searches = [[m for m in args.models if (m == "linear") == is_linear] for is_linear in (True, False)]
    for seed, task, models in itertools.product(args.seeds, args.tasks, filter(None, searches)):
        for record in scored(runner, task, seed, models):
            print(json.dumps(record), flush=True)


def table(args):
    keys = ["task", "model", "seed"]
    peers = pd.read_json(args.runners / "single_results.jsonl", lines=True).dropna(subset="score")
    others = peers.pivot_table("score", keys, "peer").reset_index()
    runs = pd.read_json(args.lines, lines=True).merge(others, on=keys)
    runs["score"] = runs["score"].fillna(runs["raw"])
    means = runs.groupby(keys[:2]).mean().assign(seeds=runs.groupby(keys[:2]).size())
    means["gain %"] = 100 * (means["score"] / means["raw"] - 1)
    columns = ["seeds", "raw", "score", "gain %", "features", "seconds", "cpu", "openfe", "autofeat"]
    print(means[columns].round(4).to_string())
    print("\nMean gain over the raw columns, %", means["gain %"].groupby("model").mean().round(2), sep="\n")
    for peer in ("openfe", "autofeat"):
        both = runs.dropna(subset=peer)
        gains = 100 * (both[["score", peer]].div(both["raw"], axis=0) - 1)
        print(f"\nOn the splits that {peer} ran, %", gains.groupby(both["model"]).mean().round(2), sep="\n")


def expand(args):
    runner = load_runner(args.runners)
    for seed, task, share in itertools.product(args.seeds, args.tasks, (0.2, 1)):
        stages = [sqlfe.Interactions(mode="expand", share=share)]
        for record in scored(runner, task, seed, args.models, stages):
            print(json.dumps(record | {"share": share}), flush=True)


def ranks(args):
    spec = json.loads((args.task / "task.json").read_text())
    frame = pd.read_parquet(args.task / "data.parquet").drop(columns=spec["target"])
    numbers = frame.assign(**{name: pd.factorize(frame[name], sort=True)[0] for name in spec["categorical"]})
    numbers = numbers.astype(float).fillna(numbers.median())
    # On their own scales, the wider column of a pair would make up the target alone.
    numbers = (numbers - numbers.mean()) / numbers.std()
    pairs = list(itertools.combinations(frame, 2))[:: args.every]
    for estimator, (name, planted) in itertools.product(("binned", "neighbours"), PLANTED.items()):
        found = []
        for a, b in pairs:
            with warehouse(frame.assign(y=planted(numbers[a], numbers[b])), spec["categorical"]) as wh:
                ranked = sqlfe.rank_pairs(
                    wh, table="data", target="y", task="regression", estimator=estimator, trust=list(frame)
                )
            found.append(1 + [{p["first"], p["second"]} for p in ranked.to_pylist()].index({a, b}))
        # A number made from two categories names them both, so their true interaction is 0 or less.
        both = np.array([{a, b} <= {*spec["categorical"]} for a, b in pairs])
        for kind, places in (
            ("with a number", np.array(found)[~both]),
            ("two categories", np.array(found)[both]),
        ):
            record = {"estimator": estimator, "target": name, "kind": kind, "pairs": len(places)}
            record |= {f"top {most}": int(np.sum(places <= most)) for most in (1, 5)}
            print(json.dumps(record), flush=True)


def wide(args):
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        columns = {f"x{n}": random.random(100_000, np.float32) for n in range(1_000)}
        columns["y"] = columns["x10"] * columns["x500"] + columns["x7"] / (columns["x900"] + 0.2)
        columns["y"] += random.normal(size=100_000) / 10
        pq.write_table(pa.table(columns), f"{folder}/data.parquet")
        del columns
        wall, cpu = time.perf_counter(), time.process_time()
        features = sqlfe.discover(sqlfe.connect(folder), table="data", target="y", model=args.model)
    record = {"seconds": round(time.perf_counter() - wall, 1), "cpu": round(time.process_time() - cpu, 1)}
    gigabytes = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2)
    print(json.dumps(record | {"peak GB": gigabytes, "best": features.names[:4]}))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (scores, table, expand, ranks, wide)}
    for run, command in parsers.items():
        command.set_defaults(run=run)
        if run in (scores, table, expand):
            command.add_argument("runners", type=Path)
    for run, models in ((scores, ["linear", "rf", "lgbm"]), (expand, ["linear"])):
        parsers[run].add_argument("tasks", type=Path, nargs="+")
        parsers[run].add_argument("--seeds", type=int, nargs="+", default=range(5))
        parsers[run].add_argument("--models", nargs="+", default=models)
    parsers[table].add_argument("lines", type=Path)
    parsers[ranks].add_argument("task", type=Path)
    parsers[ranks].add_argument("--every", type=int, default=1, help="plant only every Nth pair")
    parsers[wide].add_argument("--model", default="trees")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    # Loading the search and its kernels is no part of any timing.
    sqlfe.discover(
        warehouse(pd.DataFrame(np.random.default_rng(0).random((99, 3)), columns=[*"aby"])),
        table="data",
        target="y",
    )
    args.run(args)


if __name__ == "__main__":
    main()
