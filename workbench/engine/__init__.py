"""Grammar to automaton, and automaton plus vocabulary to masks. The only numba code."""
