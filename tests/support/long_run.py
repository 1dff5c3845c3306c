"""What the random suites share when they run as programs."""

import faulthandler
import sys


def long_run(check):
    """Over the seeds that the command line names: those, the results of the ones that passed, and how many failed."""
    faulthandler.enable()
    seeds, results = range(*map(int, sys.argv[1:3])), []
    for seed in seeds:
        print(f"seed {seed}", end="\r", flush=True)
        try:
            results.append(check(seed))
        except Exception as error:
            notes = getattr(error, "__notes__", ())
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:400]}", *notes, sep="\n")
    return seeds, results, len(seeds) - len(results)
