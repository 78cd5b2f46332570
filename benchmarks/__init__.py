"""Timings against peers, and the regression check; docs/performance.md has the commands."""
