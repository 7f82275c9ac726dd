"""Runs the benchmarks, and prints each as a ratio to its baseline. docs/performance.md describes the method.

Arguments choose the rows whose name, or whose table's title, holds one of them.
Every measurement has a fresh process. The jobs take turns, and the medians are compared. Long jobs run once.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from .inputs import Inputs

RUNS = int(os.environ.get("HERMES_ORM_BENCHMARK_RUNS", "3"))


class Benchmark(NamedTuple):
    """A job is a module of this package, one of its functions, and their arguments. ``@name`` is an input's path."""

    name: str
    ours: str
    baseline: str
    runs: int = RUNS


# A baseline in "commands" is a whole process. One in "hermes_jobs" leaves out Python's start and the imports.
INSIGHTS, INSIGHTS_WITHIN = "commands hermes insights @large_for_hermes", "hermes_jobs insights @large_for_hermes"
EXPORT_WITHIN = "hermes_jobs export @large_for_hermes"
REPORT, SYNC = "commands first @large report", "commands first @large sync"

COMMANDS = [
    Benchmark("`show` one conversation / insights", "commands show @large", INSIGHTS),
    Benchmark("A script reads one session's turns / insights", "commands script @large", INSIGHTS),
    Benchmark("`report --since` one week / insights", "commands last_week @large", INSIGHTS),
    Benchmark("`report`, after 1% changed / insights", "commands again @large @changed report", INSIGHTS),
    Benchmark("The first `report` / insights", REPORT, INSIGHTS),
    Benchmark("The first `report` / `--no-cache`", REPORT, f"{REPORT} --no-cache"),
    Benchmark("`report --archive` / insights", "commands on_archive @archive report", INSIGHTS),
    Benchmark(
        "`report` of five profiles / of one",
        "commands profiles @large_profiles report",
        "commands first @large_profile report",
        runs=1,
    ),
    Benchmark(
        "`report` of five clones that went on / of one",
        "commands profiles @cloned_profiles report",
        "commands first @large_profile report",
        runs=1,
    ),
    Benchmark(
        "`search` / Hermes' indexed search",
        "commands first @large search error",
        "commands hermes search @large_for_hermes error",
        runs=1,
    ),
    Benchmark("`info`, after 1% changed / insights", "commands again @large @changed info", INSIGHTS, runs=1),
    *(
        Benchmark(
            f"`export messages` to {title} / Hermes' export",
            f"commands export @large messages {title.lower()}",
            "commands hermes export @large_for_hermes",
            runs=1,
        )
        for title in ("CSV", "Parquet")
    ),
    Benchmark("`export conversations` / insights", "commands export @large conversations csv", INSIGHTS, runs=1),
]
SYNCS = [
    Benchmark("The first `sync` / insights", SYNC, INSIGHTS, runs=1),
    Benchmark("`sync`, after 1% changed / the first", "commands later_sync @large @changed", SYNC, runs=1),
    Benchmark("The first `sync` to PostgreSQL / to the archive", f"{SYNC} @empty_server", SYNC, runs=1),
    *(
        Benchmark(
            f"`sync --content` of one more turn, {title} / the first",
            f"commands one_more_turn @{name}",
            f"commands first @{name} sync --content",
            runs=1,
        )
        for name, title in {"long_results": "after 50 results of 5 MB", "long_chat": "after 100,000 messages"}.items()
    ),
]
LIBRARY = [
    Benchmark("`open` / `cp`", "jobs opening @large", "jobs cp @large"),
    Benchmark("Open, and total by month and model / insights", "jobs ask @large months", INSIGHTS_WITHIN, runs=1),
    Benchmark("Open, and load every `Conversation` / insights", "jobs ask @large conversations", INSIGHTS_WITHIN, 1),
    Benchmark("Open, and `tool_stats()` / insights", "jobs ask @large tool_stats", INSIGHTS_WITHIN, runs=1),
    Benchmark("Open, and `search()` / insights", "jobs ask @large search", INSIGHTS_WITHIN, runs=1),
    Benchmark("A total by month, asked again / insights", "jobs again @large months", INSIGHTS_WITHIN, runs=1),
    Benchmark("Stream every `Message` / automap", "jobs stream @large", "jobs stream_automap @large", runs=1),
    *(
        Benchmark(f"`export` to {title} / Hermes' export", f"jobs export @large {title.lower()}", EXPORT_WITHIN, 1)
        for title in ("CSV", "Parquet")
    ),
    Benchmark("`bring` 100,000 rows / pandas", "jobs bring @large @customers", "jobs bring_pandas @customers", 1),
    Benchmark(
        "Open five profiles, and total by month / one",
        "jobs profiles @large_profiles months",
        "jobs ask @large_profile months",
        1,
    ),
]
WAREHOUSES = [
    *(
        Benchmark(f"{title} / insights", f"jobs {job}", INSIGHTS_WITHIN)
        for title, job in {
            "Open the archive, and total by month and model": "ask @archive_url months",
            "Open the archive, and count messages by author": "ask @archive_url authors",
            "Open the fleet, and total a year by month and model": "ask @fleet months",
            "The same for one of its hosts": "one_host @fleet months",
            "Open the fleet, and total a month by owner": "month_by_owner @fleet @large",
        }.items()
    ),
    Benchmark("`report` on the fleet's last month / insights", "commands fleet_report @fleet @large", INSIGHTS, runs=1),
]


def on_a_small_file(benchmarks, *words):
    """The rows whose name holds one of the words, with a small file in place of each large one."""

    def small(job):
        return job.replace("@large", "@small").replace("@changed", "@small")

    chosen = (it for it in benchmarks if any(word in it.name for word in words))
    return [
        Benchmark(it.name.replace(", after 1% changed", ""), small(it.ours), small(it.baseline), 1) for it in chosen
    ]


TABLES = {
    "The command": COMMANDS,
    "Syncing": SYNCS,
    "The library": LIBRARY,
    "The archive and a fleet": WAREHOUSES,
    "The command on a small file": on_a_small_file(
        COMMANDS + SYNCS, "`report`,", "`search", "`info", "`export", "five profiles", "PostgreSQL"
    ),
    "The library on a small file": on_a_small_file(LIBRARY, "Conversation", "search", "export", "bring", "five"),
}


def measure(job, inputs):
    """Run a job, and return its seconds and its peak megabytes."""
    module, *words = job.split()
    python = inputs.hermes_python if module == "hermes_jobs" else sys.executable
    arguments = [inputs.get(word[1:]) if word.startswith("@") else word for word in words]
    inputs.warm(*(path for path in arguments if isinstance(path, Path)))
    with inputs.scratch_environment() as environment:
        command = [python, "-m", f"{__package__}.{module}", *arguments]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def measure_all(benchmarks, inputs):
    """Map each job to its measurements. A job that fails has none, and does not stop the others."""
    results, failed = {job: [] for it in benchmarks for job in (it.ours, it.baseline)}, set()
    for run in range(RUNS):
        for job in dict.fromkeys(job for it in benchmarks if run < it.runs for job in (it.ours, it.baseline)):
            try:
                if job not in failed:
                    results[job].append(measure(job, inputs))
                    print("Run {}: {}: {:.2f} s, {:.0f} MB".format(run + 1, job, *results[job][-1]), file=sys.stderr)
            except subprocess.CalledProcessError:
                print(f"Run {run + 1}: {job}: failed", file=sys.stderr)
                failed.add(job)
    return results | {job: [] for job in failed}


def row(benchmark, results):
    sides = results[benchmark.ours], results[benchmark.baseline]
    if not all(sides):
        return f"| {benchmark.name} | failed | | |"
    ours, theirs = (statistics.median(seconds for seconds, _ in side) for side in sides)
    peak, their_peak = (max(megabytes for _, megabytes in side) for side in sides)
    name = benchmark.name + " *" * (len(sides[0]) == 1)
    return f"| {name} | {ours / theirs:.2f} | {ours:.2f} / {theirs:.2f} | {peak:.0f} / {their_peak:.0f} |"


def main(words):
    def is_wanted(name):
        return not words or any(word in name for word in words)

    tables = {title: [it for it in rows if is_wanted(title) or is_wanted(it.name)] for title, rows in TABLES.items()}
    with ExitStack() as cleanup:
        folder = os.environ.get("HERMES_ORM_BENCHMARK_INPUTS")
        inputs = Inputs(Path(folder or cleanup.enter_context(tempfile.TemporaryDirectory())).absolute(), cleanup)
        results = measure_all([it for rows in tables.values() for it in rows], inputs)
        for title, rows in tables.items():
            if rows:
                print(f"## {title}\n\n| Job / baseline | Ratio | Seconds | Peak MB |\n|---|--:|--:|--:|")
                print(*(row(it, results) for it in rows), "", sep="\n", flush=True)
        if is_wanted("The archive's size"):
            print(inputs.archive_sizes())
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
