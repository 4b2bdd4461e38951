"""The compiled comparison of two runs. `driver` is the way in, and `merge` holds the main loop."""
