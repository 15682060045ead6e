import os
import subprocess
import sys

import numpy as np

from sqlfe.scoring import binning, groups, intervals
from sqlfe.scoring.modl import Target, partition_categories, partition_numbers

SCRIPT = """
from sqlfe.scoring.binning import candidate_cuts
print(candidate_cuts([1, 2], [5, 5], 1))
"""


def run(script, **variables):
    return subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True, check=True
    )


def test_compiling_is_announced_once_and_not_repeated(tmp_path):
    first, second = (run(SCRIPT, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stderr.count("Compiling sqlfe's kernels") == 1
    assert (second.stdout, second.stderr) == ("[1.5]\n", "")


def test_kernels_run_with_nowhere_to_cache(tmp_path):
    (tmp_path / "file").touch()
    unusable = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert run(SCRIPT, **unusable).stdout == "[1.5]\n"


def test_code_lengths_need_no_numba():
    assert run("import sys, sqlfe.scoring.codes; print('numba' in sys.modules)").stdout == "False\n"


def test_each_kernel_is_compiled_for_one_signature():
    x = np.arange(200.0)
    frozen = np.frombuffer(x.tobytes())
    for target in (Target.of_classes((x > 80).astype(np.int8)), Target.of_numbers(frozen)):
        for column in (x, frozen, x[::-1], x.astype(np.float32)):
            partition_numbers(column, target, 1)
            partition_categories((column // 20).astype(np.uint8), target, 1, quick=True)
    for module in (binning, groups, intervals):
        for name, value in vars(module).items():
            assert len(getattr(value, "signatures", ())) <= 1, name
