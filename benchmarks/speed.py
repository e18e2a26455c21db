"""Speed and memory, as ratios within one run. Leave the machine otherwise idle."""

import argparse
import json
import os
import subprocess
import sys
from functools import cache

import pandas as pd

RUNNER = """
import importlib, json, sys, warnings
warnings.simplefilter("ignore")
module, name, arguments = json.loads(sys.argv[1])
figures = getattr(importlib.import_module("benchmarks." + module), name)(*arguments)
print("\\n" + json.dumps(figures))
"""
ONE_THREAD = {"OMP_NUM_THREADS": "1", "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false"}
MOST_DRAWS = 4000


def apart(module: str, name: str, *arguments: object, **environment: str) -> dict:
    """Call a function of a benchmark module in a fresh process."""
    command = [sys.executable, "-c", RUNNER, json.dumps([module, name, arguments])]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name}{arguments} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def show(title: str, figures: dict) -> dict:
    print(f"{title}: " + "; ".join(f"{k} {v:.4g}" for k, v in figures.items()), flush=True)
    return figures


@cache
def rate(table: str, sampler: str, seeds: int, most_draws: int) -> float:
    """ESS for each CPU second. Parts that ask for the same one share a measurement."""
    found = apart("peers", "measure", table, sampler, seeds, most_draws, **ONE_THREAD)
    return show(f"{table}, {sampler}", found)["ESS/CPU s"]


def ess(arguments: argparse.Namespace) -> None:
    rates = {}
    reduced, unreduced = "riboflavin, reduced", "riboflavin, unreduced"
    for table in (reduced, "diabetes"):
        for sampler in ("Hamiltonian", "nutpie"):
            rates[table, sampler] = rate(table, sampler, 5, MOST_DRAWS)
    for sampler in ("random walk", "Langevin", "PyMC NUTS", "NumPyro"):
        rates[reduced, sampler] = rate(reduced, sampler, arguments.slow_seeds, MOST_DRAWS)
    peers, slow = ("nutpie", "PyMC NUTS", "NumPyro"), (arguments.slow_seeds, arguments.slow_draws)
    for sampler in peers:
        rates[unreduced, sampler] = rate(unreduced, sampler, *slow)
    show(f"{unreduced}, stock pm.Metropolis", apart("peers", "stock_metropolis", **ONE_THREAD))
    fastest = max(rates[unreduced, sampler] for sampler in peers)
    ratios = {
        "random walk / nutpie unreduced": rates[reduced, "random walk"]
        / rates[unreduced, "nutpie"],
        "Hamiltonian / fastest peer unreduced": rates[reduced, "Hamiltonian"] / fastest,
    }
    for table in (reduced, "diabetes"):
        ratios[f"Hamiltonian / nutpie, {table}"] = (
            rates[table, "Hamiltonian"] / rates[table, "nutpie"]
        )
    print(pd.Series(ratios).round(2).to_string())


def steps(arguments: argparse.Namespace) -> None:
    show("overhead", apart("costs", "overhead", **ONE_THREAD))


def waiting(arguments: argparse.Namespace) -> None:
    for name in ("processes", "long_tables", "answers"):
        show(name, apart("waiting", name))


def nutpie(arguments: argparse.Namespace) -> None:
    """Beside nutpie, with the output layer integrated out where nutpie must sample it."""
    paper = ("default", "Hamiltonian", "nutpie"), (arguments.seeds, MOST_DRAWS)
    suite = ("default", "nutpie"), (arguments.slow_seeds, arguments.slow_draws)
    runs = {"riboflavin, reduced": paper, "diabetes": paper, "houses": suite, "wages": suite}
    for table, (samplers, lengths) in runs.items():
        rates = {name: rate(table, name, *lengths) for name in samplers}
        theirs = rates.pop("nutpie")
        show(f"{table}, over nutpie", {name: ours / theirs for name, ours in rates.items()})


def growth(arguments: argparse.Namespace) -> None:
    for name in ("predicting", "more_rows", "more_columns", "more_proposals"):
        show(name, apart("costs", name, **ONE_THREAD))
    show("tall", apart("costs", "tall"))


def wide(arguments: argparse.Namespace) -> None:
    names = "default_riboflavin", "very_wide"
    usual, widest = (show(name, apart("costs", name, **ONE_THREAD)) for name in names)
    show("very wide / riboflavin", {"time": widest["s"] / usual["s"]})


def calls(arguments: argparse.Namespace) -> None:
    from benchmarks.calls import GROWTH, OUTCOMES, SMALL, run

    run(arguments.outcomes or OUTCOMES, arguments.rows or [SMALL, GROWTH * SMALL], commands=True)


def hard(arguments: argparse.Namespace) -> None:
    from benchmarks.calls import run

    run([], [], commands=False)


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (nutpie, waiting, ess, steps, growth, wide, calls, hard)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    parser.add_argument("--slow-seeds", type=int, default=3, help="for the slow samplers")
    parser.add_argument(
        "--slow-draws", type=int, default=2000, help="the most, for the slow samplers"
    )
    parser.add_argument("--seeds", type=int, default=5, help="beside nutpie")
    parser.add_argument("--outcomes", nargs="+", help="for calls, such as number survival")
    parser.add_argument("--rows", type=int, nargs="+", help="for calls: the tables' sizes")
    chosen = parser.parse_args()
    for part in chosen.parts or parts:
        parts[part](chosen)
