"""Runs the benchmarks, and prints each as a ratio to its baseline. Arguments choose those whose name holds one.

Every measurement has a fresh process. The jobs take turns, and the medians are compared. Long jobs run once.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from .inputs import Inputs

RUNS = int(os.environ.get("HERMES_ORM_BENCHMARK_RUNS", "5"))


class Benchmark(NamedTuple):
    """A job is a function of ``jobs`` or ``hermes_jobs``, the name of an input, and any further arguments."""

    name: str
    ours: str
    baseline: str
    most_ratio: float | None = None
    most_megabytes: int | None = None
    runs: int = RUNS


def tenfold(name, job, *arguments, ratio=None, megabytes=None):
    ours, usual = (" ".join([job, size, *arguments]) for size in ("tenfold", "usual"))
    return Benchmark(f"{name}, 10x the rows / 1x", ours, usual, ratio, megabytes, runs=1)


BENCHMARKS = [
    Benchmark("ORM aggregate / sqlite3", "aggregate usual", "aggregate_sqlite3 usual", 1.1),
    Benchmark("Stream every Message / automap", "stream usual", "stream_automap usual", 1.1, 150),
    Benchmark("open / cp", "opening usual", "cp usual", 2, 100),
    Benchmark("open(verify=False) / cp", "opening_unverified usual", "cp usual", 1.4, 100),
    Benchmark("open / cp, under a flat-out writer", "busy scratch opening", "busy scratch cp", 2.5, 100),
    Benchmark("check_drift / open(verify=False)", "drift usual", "opening_unverified usual", 1.1),
    Benchmark("report, with opening / Hermes' insights", "report usual", "hermes_insights scratch", 1),
    Benchmark("report with a price list / without", "priced_report usual", "report usual", 1.1),
    *(
        Benchmark(f"{title}, asked again / Hermes' insights", f"again usual {name}", "hermes_insights scratch", 0.1)
        for name, title in {
            "days": 'usage_by("day", "model")',
            "tool_stats": "tool_stats()",
            "conversations": "conversations()",
            "turns": "An aggregate of all turns",
        }.items()
    ),
    Benchmark("First totals by model / Hermes' insights", "totals usual", "hermes_insights scratch"),
    Benchmark("First tool_stats() / Hermes' insights", "tool_stats usual", "hermes_insights scratch"),
    *(
        Benchmark(f"Export to {form} / Hermes' export_all", f"export usual {form}", "hermes_export scratch", *limits, 1)
        for form, limits in {"jsonl": (1, 150), "csv": (None, 150), "parquet": (None, 250)}.items()
    ),
    Benchmark("Redacted export / a plain one", "export usual jsonl redact", "export usual jsonl", 3, 150, runs=1),
    Benchmark(
        "bring 1,000,000 rows / pandas", "bring customers 1000000", "bring_pandas customers 1000000", 1.5, runs=1
    ),
    Benchmark("sync with 1% changed / the first", "sync_again usual", "sync usual", runs=1),
    tenfold("open", "opening", megabytes=100),
    tenfold("report", "report", ratio=12, megabytes=300),
    tenfold("conversations()", "conversations", ratio=12, megabytes=300),
    tenfold("tool_stats()", "tool_stats", ratio=12, megabytes=300),
    tenfold("Export to jsonl", "export", "jsonl", megabytes=150),
    tenfold("First sync", "sync"),
    *(
        Benchmark(f"Every command, {title} / 3 sessions", f"every_command {name}", "every_command small", runs=1)
        for name, title in {"huge": "a 50 MB message", "deep": "JSON 10,000 deep", "chain": "a 10,000 chain"}.items()
    ),
]


def measure(job, inputs):
    name, source, *arguments = job.split()
    hermes = name.startswith("hermes_")
    python = inputs.hermes_python if hermes else sys.executable
    module = f"{__package__}.{'hermes_jobs' if hermes else 'jobs'}"
    path = inputs.path(source)
    with tempfile.TemporaryDirectory(dir=inputs.folder) as scratch:
        environment = os.environ | {"HERMES_HOME": scratch, "TMPDIR": scratch}
        done = subprocess.run([python, "-m", module, name, path, *arguments], env=environment, stdout=subprocess.PIPE)
    done.check_returncode()
    return json.loads(done.stdout.splitlines()[-1])


def main(words):
    chosen = [found for found in BENCHMARKS if not words or any(word in found.name for word in words)]
    results = {job: [] for found in chosen for job in (found.ours, found.baseline)}
    with tempfile.TemporaryDirectory(prefix="hermes-orm-benchmarks-") as folder:
        inputs = Inputs(Path(folder))
        for run in range(RUNS):
            print(f"Run {run + 1} of {RUNS}", file=sys.stderr)
            for job in dict.fromkeys(job for b in chosen if run < b.runs for job in (b.ours, b.baseline)):
                results[job].append(measure(job, inputs))
    print("| Job / baseline | Ratio | Seconds | Peak MB | Target |\n|---|--:|--:|--:|---|")
    for found in chosen:
        print(row(found, results[found.ours], results[found.baseline]))


def row(benchmark, *sides):
    ours, theirs = (statistics.median(seconds for seconds, _ in side) for side in sides)
    peak, their_peak = (max(megabytes for _, megabytes in side) for side in sides)
    limits = ((ours / theirs, benchmark.most_ratio, "x"), (peak, benchmark.most_megabytes, " MB"))
    targets = ", ".join(f"{most:g}{unit}{' (missed)' * (value > most)}" for value, most, unit in limits if most)
    figures = f"{ours / theirs:.2f} | {ours:.2f} / {theirs:.2f} | {peak:.0f} / {their_peak:.0f}"
    return f"| {benchmark.name} | {figures} | {targets} |"


if __name__ == "__main__":
    main(sys.argv[1:])
