import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

# Seeded, and without a deadline, since a first call compiles.
settings.register_profile(
    "hdm", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("hdm")


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent.parent
