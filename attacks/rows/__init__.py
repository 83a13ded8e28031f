"""The rows of attacks/run. Each module here names ROWS, and may name further COLUMNS."""
