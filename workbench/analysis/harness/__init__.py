"""Runs backends in child processes, to time them, test them and compare their masks."""
