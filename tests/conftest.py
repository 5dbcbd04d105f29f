import numpy as np
import pytest
from hypothesis import settings

import fisherform as ff

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(2022)


@pytest.fixture
def with_threads():
    """with_threads(count, function) calls the function on that many threads."""
    before = ff.get_num_threads()

    def call(count, function):
        ff.set_num_threads(count)
        return function()

    yield call
    ff.set_num_threads(before)
