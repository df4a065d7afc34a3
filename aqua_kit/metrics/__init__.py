"""What a signal is worth: labels, information coefficients, books and their statistics."""
