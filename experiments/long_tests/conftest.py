"""Whole fits that take too long for the usual tests: ``pytest experiments/long_tests``."""

from tests.conftest import shared  # noqa: F401
