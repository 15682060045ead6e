"""Score and time the naive Bayes predictor: `python benchmarks/predictor.py TASK_FOLDER...`.

A task folder holds Parquet tables and a task.json with `root`, `target`, `task` and `metric`. A task on
several tables also states `relationships`, `time_columns`, `cutoff`, and `split`, the root column that
says "train" or "test". A single table is split 80/20 at random, and `categorical` lists its categories.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn import metrics
from sklearn.model_selection import train_test_split

import sqlfe

METRICS = {
    "auc": metrics.roc_auc_score,
    "accuracy": metrics.accuracy_score,
    "f1_micro": metrics.accuracy_score,
    "mae": metrics.mean_absolute_error,
    "1-rae": lambda y, guess: 1 - np.abs(y - guess).sum() / np.abs(y - y.mean()).sum(),
}


def split(root, spec, seed, validate):
    """Positions of the rows to learn from and to score. To `validate`, both are training rows."""
    if "split" in spec:
        train, test = (np.flatnonzero(pc.equal(root[spec["split"]], name)) for name in ("train", "test"))
    else:
        train, test = train_test_split(np.arange(len(root)), test_size=0.2, random_state=seed)
    if not validate:
        return train, test
    if not spec.get("cutoff"):
        return train_test_split(train, test_size=0.25, random_state=seed)
    times = root[spec["cutoff"]].to_numpy()[train]
    is_late = times >= np.sort(times)[len(times) * 3 // 4]
    return train[~is_late], train[is_late]


def run(folder, seed, validate, stages):
    spec = json.loads((folder / "task.json").read_text())
    tables = {path.stem: str(path) for path in folder.glob("*.parquet")}
    name, target = spec["root"], spec["target"]
    root = pq.read_table(tables[name])
    train, test = split(root, spec, seed, validate)
    labels = pc.if_else(
        np.isin(np.arange(len(root)), train), root[target], pa.scalar(None, root[target].type)
    )
    unlabelled = root.drop_columns([target, spec["split"]] if "split" in spec else [target])
    tables[name] = unlabelled.append_column(target, labels)

    started, cpu_started = time.perf_counter(), time.process_time()
    wh = sqlfe.connect(
        tables,
        relationships=spec.get("relationships", []),
        time_columns=spec.get("time_columns", {}),
        roles={f"{name}.{column}": "category" for column in spec.get("categorical", ())},
    )
    task = {"table": name, "target": target, "cutoff": spec.get("cutoff"), "task": spec["task"]}
    predictor = sqlfe.fit_predictor(wh, **task, stages=stages, holdout=0, seed=seed)
    fitted, cpu = time.perf_counter(), time.process_time() - cpu_started
    outputs = predictor.predict(wh, rows=unlabelled.take(test)).select(predictor.outputs().names)
    guess = outputs[-1 if spec["metric"] == "auc" else 0]
    truth = root[target].take(test).cast(guess.type)
    score = METRICS[spec["metric"]](truth.to_numpy(), guess.to_numpy())
    seconds = {"fit_s": fitted - started, "fit_cpu_s": cpu, "predict_s": time.perf_counter() - fitted}
    return {
        **{"task": folder.name, "seed": seed, spec["metric"]: round(float(score), 4)},
        **{key: round(value, 2) for key, value in seconds.items()},
        "variables": len(predictor.importances()),
    }


def stage(text):
    """A stage from its name and, optionally, its first setting: "Aggregates" or "Trees:20"."""
    name, *setting = text.split(":")
    return getattr(sqlfe, name)(*map(int, setting))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--stages", type=stage, nargs="*", help=stage.__doc__)
    parser.add_argument("--validate", action="store_true", help="score a quarter of the training rows")
    args = parser.parse_args()
    for folder in filter(Path.is_dir, args.folders):
        for seed in range(args.seeds):
            print(json.dumps(run(folder, seed, args.validate, args.stages)), flush=True)


if __name__ == "__main__":
    main()
