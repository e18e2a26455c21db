"""How often the default 90% intervals hold the truth, and their width beside a classical model's.

Finished repeats are kept, so a run resumes, and a longer one starts where a shorter one ended.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmlp.studies.jobs import fingerprint, run_jobs
from benchmarks import designs, diagnostics, mixed, outcomes, placebos, series, situations
from benchmarks.situations import Answer

SITUATIONS = situations.SITUATIONS | diagnostics.SITUATIONS | outcomes.SITUATIONS
SITUATIONS |= series.SITUATIONS | designs.SITUATIONS | placebos.SITUATIONS | mixed.SITUATIONS

MOST_REPEATS = 60


def scores(answer: Answer | float) -> dict[str, float]:
    if not isinstance(answer, Answer):
        return {"figure": float(answer)}
    found = {}
    for name, ends in (("ours", answer.ours), ("classical", answer.classical)):
        if name == "classical" and np.isnan(np.asarray(ends, float)).all():
            continue
        (lower, upper), truth = np.reshape(ends, (-1, 2)).T, np.asarray(answer.truth)
        found[f"{name} cover"] = np.mean((lower <= truth) & (truth <= upper))
        found[f"{name} width"] = np.mean(upper - lower)
    return found


def repeat(job: tuple[str, int]) -> dict[str, dict[str, float]]:
    name, number = job
    warnings.simplefilter("ignore")
    answers = SITUATIONS[name](np.random.default_rng([number, *name.encode()]))
    return {case: scores(answer) for case, answer in answers.items()}


def summary(repeats: list[dict[str, dict[str, float]]]) -> pd.DataFrame:
    rows = [{"case": case} | found for each in repeats for case, found in each.items()]
    columns = [f"{who} {what}" for who in ("ours", "classical") for what in ("cover", "width")]
    cases = pd.DataFrame(rows, columns=["case", "figure", *columns]).groupby("case", sort=False)
    means = cases.mean()
    table = pd.DataFrame(
        {
            "repeats": cases.size(),
            "cover": means["ours cover"],
            "standard error": cases["ours cover"].sem(),
            "classical cover": means["classical cover"],
            "width ratio": means["ours width"] / means["classical width"],
        }
    )
    return table.join(cases["figure"].agg(["mean", "sem", "min", "max"])).dropna(axis=1, how="all")


def shows_coverage(covered: ArrayLike) -> bool | None:
    """Wald's sequential test of 90% coverage against 50%. None means that it needs more repeats.

    It passes once 90% is ten times as likely, and fails once 50% is a thousand times as likely. By
    Ville's inequality, intervals that cover half of the time pass at most once in ten. A repeat
    may also give the share of its rows that were covered.
    """
    covered = np.asarray(covered, float)
    log_ratios = np.cumsum(covered * np.log(0.9 / 0.5) + (1 - covered) * np.log(0.1 / 0.5))
    decisive = log_ratios[(log_ratios >= np.log(10)) | (log_ratios <= -np.log(1000))]
    return bool(decisive[0] > 0) if len(decisive) else None


def guard(name: str) -> tuple[list[str], pd.DataFrame]:
    """Repeat a situation until each case is decided. Gives those that did not pass, and all."""
    repeats = []
    for number in range(MOST_REPEATS):
        repeats.append(repeat((name, number)))
        covered = pd.DataFrame(
            {case: found["ours cover"] for case, found in each.items() if "ours cover" in found}
            for each in repeats
        )
        verdicts = {case: shows_coverage(own.dropna()) for case, own in covered.items()}
        if None not in verdicts.values():
            break
    return [case for case, passed in verdicts.items() if not passed], summary(repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--situations", nargs="+", choices=SITUATIONS, default=list(SITUATIONS))
    parser.add_argument("--jobs", type=int, default=-1)
    chosen = parser.parse_args()
    jobs = [(name, number) for number in range(chosen.repeats) for name in chosen.situations]
    keyed = [(fingerprint(job), job) for job in jobs]
    done = run_jobs(repeat, keyed, n_jobs=chosen.jobs, checkpoint=Path("out/coverage"))
    print(summary(done).round(3).to_string(na_rep=""))
