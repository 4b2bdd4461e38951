"""What traces say of concurrency bugs."""
