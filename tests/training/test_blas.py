"""The limit on BLAS's threads."""

from threadpoolctl import threadpool_info, threadpool_limits

from hdm.training import blas


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_fits_that_overlap_leave_the_users_number_of_threads():
    blas._pools.cache_clear()  # other tests may have loaded more libraries
    first, second = blas.on_one_thread(), blas.on_one_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}
