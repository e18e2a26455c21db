"""From a fitted estimator to the plain results that its report shows."""
