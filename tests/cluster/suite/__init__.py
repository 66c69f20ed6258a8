"""What the cases are built from."""
