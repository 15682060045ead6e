"""Precision, recall and time of link inference with nothing declared.

    python benchmarks/inference.py FOLDER...

Each folder holds one Parquet file per table. Its true links are the `relationships` in its task.json,
or, without that file, the foreign keys of TPC-H (`tpchgen-cli parquet -s 1 --output-dir FOLDER`).
"""

import argparse
import json
import time
from pathlib import Path

import sqlfe
from sqlfe import Relationship

TPCH = [
    Relationship("region", "nation", "r_regionkey", "n_regionkey"),
    Relationship("nation", "supplier", "n_nationkey", "s_nationkey"),
    Relationship("nation", "customer", "n_nationkey", "c_nationkey"),
    Relationship("part", "partsupp", "p_partkey", "ps_partkey"),
    Relationship("supplier", "partsupp", "s_suppkey", "ps_suppkey"),
    Relationship("customer", "orders", "c_custkey", "o_custkey"),
    Relationship("orders", "lineitem", "o_orderkey", "l_orderkey"),
    Relationship("part", "lineitem", "p_partkey", "l_partkey"),
    Relationship("supplier", "lineitem", "s_suppkey", "l_suppkey"),
    Relationship("partsupp", "lineitem", ["ps_partkey", "ps_suppkey"], ["l_partkey", "l_suppkey"]),
]


def true_links(folder: Path) -> set[Relationship]:
    task = folder / "task.json"
    if not task.exists():
        return set(TPCH)
    return {Relationship(**link) for link in json.loads(task.read_text())["relationships"]}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure link inference.")
    parser.add_argument("folders", type=Path, nargs="+")
    connect = sqlfe.connect
    right = found = true = 0
    for folder in filter(Path.is_dir, parser.parse_args().folders):
        wall, cpu = time.perf_counter(), time.process_time()
        with connect(folder) as wh:
            links, times = set(wh.schema.relationships), wh.time_columns
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        truth = true_links(folder)
        print(f"{folder.name}: {len(links & truth)} of {len(truth)} links, {wall:.2f} s ({cpu:.2f} s of CPU)")
        print(f"  times: {times}")
        for link in links ^ truth:
            print(f"  {'missed' if link in truth else 'false'}: {link}")
        right, found, true = right + len(links & truth), found + len(links), true + len(truth)
    print(f"recall {right}/{true}, precision {right}/{found}")


if __name__ == "__main__":
    main()
