"""The emulated processor and its memory. The only package that imports Qiling and Unicorn."""
