import os

import numpy as np
import pytest
from hypothesis import settings

import subspan
from subspan.datasets import make_low_rank

# The tests run in several processes, which inherit this. More BLAS threads would only spin.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ESTIMATORS = [
    found
    for found in (getattr(subspan, name) for name in subspan.__all__)
    if isinstance(found, type)
    and issubclass(found, subspan.CompletionEstimator)
    and not found.__abstractmethods__
]


@pytest.fixture(params=ESTIMATORS, ids=lambda kind: kind.__name__)
def estimator(request):
    """Every public completion estimator in turn, seeded."""
    return request.param(random_state=0)


@pytest.fixture
def expect_failure(request, estimator):
    """Call it with a class and a reason, to say that this one estimator may fail the test."""

    def mark(kind, reason):
        if isinstance(estimator, kind):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))

    return mark


@pytest.fixture
def planted():
    """A 120 x 20 table of rank 3 with noise 0.1 and 30% gaps, and the truth."""
    return make_low_rank(120, 20, rank=3, noise=0.1, observed=0.7, random_state=0)


@pytest.fixture
def table(planted):
    return planted[0]


@pytest.fixture
def rng():
    return np.random.default_rng(0)
