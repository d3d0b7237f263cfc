"""JAX on the virtual device."""

import sys
from pathlib import Path

from harness import check


def test_a_training_step_gives_the_cpus_result():
    result = check(sys.executable, Path(__file__).parent / "programs/jax_training.py", timeout=600)
    assert (result.status, result.stdout, result.findings) == (0, "gpu\n", []), result.stderr
