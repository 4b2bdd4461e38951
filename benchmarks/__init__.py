"""Measurements against the real CPU and Valgrind. Run each as a module, from the project's root."""
