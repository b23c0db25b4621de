"""What every stage shares, such as problems, source positions, wording and cancellation."""
