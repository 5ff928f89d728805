"""What the benchmarks share."""

import time


def timed(work, *arguments, **keywords):
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - start


def seconds_for(work, *arguments, **keywords):
    return timed(work, *arguments, **keywords)[1]


def show(case, step, seconds, gigabytes=None, *_):
    print(f"{case:24}{step:34}{seconds:11.4f} s" + (f"{gigabytes:7.2f} GB" if gigabytes else ""), flush=True)
