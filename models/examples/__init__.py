"""Whole model files for common requests, which `bayesmlp template --example NAME` prints."""

from pathlib import Path

EXAMPLES = {
    path.stem.replace("_", "-"): path for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
}
