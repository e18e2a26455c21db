"""Where the training rows are. Answers stay there, and a new row elsewhere is unfamiliar."""

from bayesmlp.fit.region.training import TrainingRegion

__all__ = ["TrainingRegion"]
