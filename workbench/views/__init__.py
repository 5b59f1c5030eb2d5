"""Plots, widgets and HTML."""
