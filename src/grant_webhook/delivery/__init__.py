"""What the `deliver` function does: posting events to a destination."""
