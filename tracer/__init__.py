"""Run a program in the emulator and record it."""
