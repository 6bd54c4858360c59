"""Plays many seeds on all cores: `make soak`."""

import sys
import time
import traceback
from multiprocessing import Pool

import click

from tests.faults.story import play


def failure_of(seed):
    try:
        play(seed)
    except Exception:
        return traceback.format_exc()
    return None


@click.command()
@click.option("--first", default=0)
@click.option("--seeds", default=100_000)
def soak(first, seeds):
    started, failed = time.monotonic(), 0
    with Pool() as pool:
        results = pool.imap_unordered(failure_of, range(first, first + seeds), chunksize=25)
        for done, failure in enumerate(results, 1):
            if failure:
                failed += 1
                print(failure, flush=True)
            if done % 5000 == 0:
                print(f"{done} seeds in {time.monotonic() - started:.0f} s", flush=True)
    print(f"{seeds - failed} passed, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    soak()
