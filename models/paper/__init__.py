"""The paper's two models, as `bayesmlp template --prior normal` prints them."""
