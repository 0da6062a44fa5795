"""Starts, drives and observes real processes, for the end-to-end tests and the benchmarks."""
