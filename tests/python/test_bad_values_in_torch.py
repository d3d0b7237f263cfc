"""NaNs and infinities are followed through PyTorch's operators."""

import sys
from pathlib import Path

from harness import check, marked_lines

PROGRAM = Path(__file__).with_name("programs") / "bad_values.py"


def test_only_those_that_are_fetched_are_named(tmp_path):
    result = check(sys.executable, PROGRAM, env={"TRITON_CACHE_DIR": str(tmp_path)}, timeout=300)
    assert result.stdout.split() == ["1", "63.0", "1.0", "-inf", "nan", "inf", "nan", "nan", "inf"], result.stderr
    assert result.kinds == ["arithmetic-fault"] * 5, result.stderr
    assert [finding["locations"][0]["line"] for finding in result.findings] == marked_lines(PROGRAM, "# <-- here")
    assert "it goes through" in result.stderr
