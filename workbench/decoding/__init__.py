"""The one decoding loop, with its traces and samplers."""
