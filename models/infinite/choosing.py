"""Choose among the candidates of a kernel, by their prior odds times the rows' evidence."""

from typing import NamedTuple

import numpy as np

from bayesmlp.models.infinite.sample import Sample
from bayesmlp.models.infinite.search import Search
from bayesmlp.models.kernels.either import usual_kernel
from bayesmlp.models.kernels.kernel import USUAL_RELEVANCE, KernelFamily
from bayesmlp.models.kernels.term import Candidate, LogPrior
from bayesmlp.models.views.designs import is_small, looks_planned

# Log odds against the usual kernel. The evidence cannot tell a bare design from a small table of
# any other kind, so there the table's looks decide.
_ODDS = {"usual": 0.0, "smooth": -1.0}
_ODDS_IF_PLANNED = _ODDS | {"planned": 4.0}


class KernelOptions(NamedTuple):
    """What a model file says of its kernel."""

    candidates: list[Candidate]
    relevance: LogPrior = USUAL_RELEVANCE

    @classmethod
    def usual(cls) -> "KernelOptions":
        return cls(usual_kernel().candidates())

    @property
    def has_seasons(self) -> bool:
        return any(term.needs_seasons for own in self.candidates for term in own.terms)

    def search(self, sample: Sample, role: str, hidden: np.ndarray | bool = False) -> Search:
        """That of the candidate with this role, or else of the first."""
        candidate = next((own for own in self.candidates if own.role == role), self.candidates[0])
        return Search(sample, KernelFamily(candidate, sample.inputs, self.relevance, hidden))

    def best_search(
        self, sample: Sample, y: np.ndarray, hidden: np.ndarray | bool = False
    ) -> Search:
        """That of the candidate which is most probable, if y has Normal noise about f."""
        odds = self._prior_odds(sample)
        searches = [self.search(sample, role, hidden) for role in odds]
        y = y.reshape(len(y), -1)
        if len(searches) == 1 or not y.std():
            return searches[0]
        y = (y - y.mean(axis=0)) / np.sqrt(y.var(axis=0).mean())
        evidence = [search.log_evidence(y) for search in searches]
        return searches[int(np.argmax(np.add(evidence, list(odds.values()))))]

    def _prior_odds(self, sample: Sample) -> dict[str, float]:
        roles = [candidate.role for candidate in self.candidates]
        inputs, X = sample.inputs, sample.X
        if len(roles) == 1 or inputs.days.any() or not is_small(X):
            return {roles[0]: 0.0}
        is_planned = not inputs.offsets.any() and looks_planned(X, inputs.columns, inputs.measured)
        if not (is_planned or inputs.measured.sum() >= 2):
            return {roles[0]: 0.0}
        odds = _ODDS_IF_PLANNED if is_planned else _ODDS
        return {role: odds[role] for role in roles if role in odds}
