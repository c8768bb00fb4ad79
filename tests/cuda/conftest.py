import pytest

from tests.cuda.devices import cuda_ops


@pytest.fixture(scope="module")
def ops():
    with cuda_ops() as backend:
        yield backend
