"""Score crowdfield beside the tools that a user would pick instead.

    python benchmarks/compare/run.py --data FOLDER [--peers PYTHON] [--model NAME] [CASE ...]

Cases may be wildcards. `--peers` names an interpreter with peers-requirements.txt installed.
Times mean something only within one run, with nothing else running.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
from pathlib import Path

from cases import CASES


def measure(python: str, case: str, contender: str, options: argparse.Namespace) -> dict:
    """Each run has a process of its own, so that its peak memory is its own."""
    command = [python, Path(__file__).with_name("measure.py"), case, contender, str(options.seed)]
    environment = os.environ | {"BENCHMARK_DATA": str(options.data.resolve())}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        return {"error": (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1]}
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="CASE")
    parser.add_argument("--data", type=Path, default=Path("data"), metavar="FOLDER")
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--model", default="crowd")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not all(fnmatch.filter(CASES, pattern) for pattern in options.patterns):
        parser.error("no such case; there are: " + ", ".join(CASES))
    for name, case in CASES.items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns):
            continue
        figures = [*case.figures.split(), "seconds", "peak_gib"]
        print(f"\n{name:<28}" + "".join(f"{figure:>13}" for figure in figures))
        peers = [(options.peers, peer) for peer in case.peers.split() if options.peers]
        for python, contender in [*peers, (sys.executable, f"crowdfield:{options.model}")]:
            row = measure(python, name, contender, options)
            cells = "".join(f"{row[f]:>13.4g}" if f in row else f"{'-':>13}" for f in figures)
            print(f"  {contender:<26}{row.get('error', cells)}", flush=True)


if __name__ == "__main__":
    main()
