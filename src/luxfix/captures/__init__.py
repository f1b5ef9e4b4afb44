"""Captures: a photodiode's raw samples, from files, pipes and ports."""
