"""Time every feature through every interface: `python -m benchmarks.everything [TASK...]`.

It runs on each generated shape at each size, and on any TASK folders (Parquet tables and a task.json that
names `root`, `target`, `cutoff` and `task`). Beside each input stands one plain DuckDB scan of its files.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq

import sqlfe
from benchmarks import shapes, source_kinds


def timings(folder: Path, scratch: Path, only_sources: bool = False) -> dict[str, float]:
    """Seconds for each piece of work on one task. Nothing about its schema is declared."""
    spec = json.loads((folder / "task.json").read_text())
    question = {
        "table": spec["root"],
        "target": spec["target"],
        "cutoff": spec["cutoff"],
        "task": spec["task"],
    }
    seconds: dict[str, float] = {}

    def timed(name: str, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = work()
        seconds[name] = time.perf_counter() - start
        return result

    def inferred() -> sqlfe.Warehouse:
        wh = sqlfe.connect(folder)
        assert wh.schema.tables
        return wh

    def command(*words: object) -> None:
        subprocess.run([sys.executable, "-m", "sqlfe", *map(str, words)], check=True, capture_output=True)

    scans = [f"SELECT MAX(HASH(COLUMNS(*))) FROM '{file}'" for file in folder.glob("*.parquet")]
    timed("plain scan", lambda: [duckdb.sql(scan).fetchall() for scan in scans])
    wh = timed("inference", inferred)
    features = timed("default search", lambda: sqlfe.discover(wh, **question, holdout=0))
    for kind, source in source_kinds.copies(folder, scratch):
        timed(f"open {kind}, and transform", lambda source=source: features.transform(sqlfe.connect(source)))
    if only_sources:
        return seconds
    seconds["cores busy"] = _cores_busy(lambda: timed("with holdout", lambda: sqlfe.discover(wh, **question)))
    few = sqlfe.Aggregates(candidates=100)
    for name, stages in {
        "Aggregates": [sqlfe.Aggregates()],
        "Guided": [sqlfe.Guided()],
        "Interactions": [few, sqlfe.Interactions()],
        "Trees": [few, sqlfe.Trees()],
    }.items():
        timed(name, lambda stages=stages: sqlfe.discover(wh, **question, holdout=0, stages=stages))
    predictor = timed("predictor fit", lambda: sqlfe.fit_predictor(wh, **question, holdout=0))
    timed("predict", lambda: predictor.predict(wh))
    timed("transform", lambda: features.transform(wh))
    timed("recoded transform", lambda: features.recode("part").transform(wh))
    # A learned table is named by a mark, and cannot be typed.
    formulas = {
        f"f{n}": text for n, text in enumerate(features.summary()["formula"].to_pylist()) if "#" not in text
    }
    table, cutoff = spec["root"], spec["cutoff"]
    timed("define", lambda: sqlfe.define(wh, table=table, cutoff=cutoff, features=formulas))
    timed("evaluate", lambda: features.evaluate(wh))
    timed("drift", lambda: features.drift(wh))
    view = features.to_sql(source=wh)
    timed("exported view", lambda: duckdb.sql(view).to_arrow_table())
    timed("SQL in 3 dialects", lambda: [features.to_sql(dialect=d) for d in ("duckdb", "postgres", "spark")])
    timed("dbt project", lambda: features.to_dbt(scratch / "dbt", source=wh))
    timed("report", lambda: features.report(scratch / "report.html"))
    root = pq.read_table(folder / f"{spec['root']}.parquet").to_pandas()
    transformer = sqlfe.FeatureTransformer(warehouse=wh, table=spec["root"], cutoff=spec["cutoff"])
    timed("estimator", lambda: transformer.fit_transform(root, root.pop(spec["target"])))
    options = [part for key, value in question.items() if value for part in (f"--{key}", value)]
    timed("CLI discover", lambda: command("discover", folder, *options, "--out", scratch / "out"))
    saved = scratch / "out" / "features.json"
    timed("CLI apply", lambda: command("apply", saved, folder, "--out", scratch / "features.parquet"))
    timed("CLI --help", lambda: command("--help"))
    return seconds


def _cores_busy(work: Callable[[], Any]) -> float:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return (time.process_time() - cpu) / (time.perf_counter() - wall)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, nargs="*")
    parser.add_argument("--events", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--shapes", nargs="*", choices=shapes.SHAPES, default=list(shapes.SHAPES))
    parser.add_argument("--only-sources", action="store_true", help="stop after the kinds of source")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)

        def timed(folder: Path) -> dict[str, float]:
            return timings(folder, Path(tempfile.mkdtemp(dir=work)), args.only_sources)

        timed(shapes.write(shapes.Shape(), 5_000, work / "warm-up"))
        for group in [*args.events, *([None] if args.tasks else [])]:
            folders = args.tasks
            if group:
                folders = [shapes.write(shapes.SHAPES[s], group, work / str(group) / s) for s in args.shapes]
            found = {folder.name: timed(folder) for folder in folders}
            title = f"{group:,} related rows" if group else "Tasks"
            print(f"\n| {title} | " + " | ".join(found) + " |\n|---|" + "--:|" * len(found))
            for row in dict.fromkeys(row for task in found.values() for row in task):
                cells = [f"{task[row]:.2f}" if row in task else "" for task in found.values()]
                print(f"| {row} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
