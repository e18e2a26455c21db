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


def shows_coverage(covered: ArrayLike) -> bool:
    """Whether some repeats have, at any point, made 90% coverage ten times as likely as 50%.

    This is Wald's sequential test. By Ville's inequality, intervals that cover half of the time
    pass it at most once in ten, however long it runs. A repeat may also give a share of its rows.
    """
    covered = np.asarray(covered, float)
    log_ratios = covered * np.log(0.9 / 0.5) + (1 - covered) * np.log(0.1 / 0.5)
    return bool(np.any(np.cumsum(log_ratios) >= np.log(10)))


def guard(name: str) -> tuple[list[str], pd.DataFrame]:
    """Repeat a situation until each case shows its coverage. Gives those that never do."""
    repeats = []
    for number in range(MOST_REPEATS):
        repeats.append(repeat((name, number)))
        covered = pd.DataFrame(
            {case: found["ours cover"] for case, found in each.items() if "ours cover" in found}
            for each in repeats
        )
        unproven = [case for case, own in covered.items() if not shows_coverage(own.dropna())]
        if not unproven:
            break
    return unproven, summary(repeats)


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
