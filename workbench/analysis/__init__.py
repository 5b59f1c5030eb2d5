"""Analyses, as plain data and DataFrames."""
