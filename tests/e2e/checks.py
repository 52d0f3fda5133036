"""Assertions that many tests share."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

# Flags with which `mixed` rounds products. Left to itself, it does not on Zen 1 and Zen 2.
ROUNDING_CPU = ("--cpu", "x86-64-v3") if re.search(r"cpu family\s*: 23\n", Path("/proc/cpuinfo").read_text()) else ()


def installed(program):
    return shutil.which(program) or pytest.skip(f"needs {program}")


def thorough(*values):
    """A case that CI leaves out, for its time."""
    return pytest.param(*values, marks=pytest.mark.thorough)


def assert_close(models, got, want, tolerance):
    assert list(got) == list(want)
    assert all(array.dtype == np.float32 for array in got.values())
    error, where = models.error(got, want)
    assert error <= tolerance, where


def assert_same_bits(got, want):
    assert list(got) == list(want)
    for name in want:
        np.testing.assert_array_equal(got[name], want[name], name, strict=True)
        assert got[name].tobytes() == want[name].tobytes(), name


def assert_refused(result, *mentions, status=1):
    """A mention is a text that the message holds, or a compiled pattern."""
    assert result.returncode == status, result.stderr
    assert result.stdout == ""
    for mention in mentions:
        pattern = mention if isinstance(mention, re.Pattern) else re.escape(str(mention))
        assert re.search(pattern, result.stderr), f"{mention} is not in: {result.stderr}"


def any_of(*words):
    return re.compile("|".join(map(re.escape, words)), re.IGNORECASE)
