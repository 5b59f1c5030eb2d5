"""Engines behind one Matcher protocol."""
