"""Changes one value in the memory of a real, running program, and sees whether that is stopped."""
