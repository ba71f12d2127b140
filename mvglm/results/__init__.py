"""What a fit answers to."""
