"""What users call: load, the from_* functions and Generator."""
