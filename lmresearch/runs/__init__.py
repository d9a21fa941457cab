"""A stored run: its folder, its result, its curves, and what can be done with it."""
