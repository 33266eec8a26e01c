"""The compiled code in fresh processes: its cache, its bounds, and narrower vectors."""

import os
import platform
import subprocess
import sys

import pytest

FIT = """
import subspan
from subspan import progress
stages = set()
with progress.listen(lambda stage, done, total: stages.add(stage)):
    ratings = subspan.datasets.make_ratings(200, 60, 5000, random_state=0)
    model = subspan.LowRankImputer(random_state=0).fit(ratings)
    model.predict_interval([0], [0]), model.recommend(0), model.sample(ratings, 1)
    subspan.complete(subspan.datasets.make_low_rank(40, 9, rank=1, observed=0.8, random_state=0)[0])
print(progress.COMPILING in stages)
"""


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def test_kernels_stay_in_bounds_and_compile_only_once(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": "1"}
    assert [python("-c", FIT, **settings) for _ in range(2)] == ["True", "False"]


def test_runs_with_nowhere_to_cache():
    code = """
import numba.core.caching, numpy as np
numba.core.caching.CacheImpl._locator_classes = []
from subspan.linalg.compressed import count_cells
print(count_cells(np.array([1, 1], np.int32), 2))
"""
    assert python("-c", code) == "[0 2]"


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_the_row_kernel_is_right_on_the_plainest_processor(tmp_path):
    tests = __file__.replace("test_compilation", "test_row_kernel")
    settings = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
    output = python(
        "-m", "pytest", "-q", tests, "-k", "long_rows", NUMBA_CACHE_DIR=str(tmp_path), **settings
    )
    assert "24 passed" in output
