"""What a model file calls: the network, its priors and the likelihoods."""
