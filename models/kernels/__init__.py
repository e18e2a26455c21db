"""The kernel of the Gaussian process, and how it sees the inputs."""
