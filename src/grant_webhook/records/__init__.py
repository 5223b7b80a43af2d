"""An event's story, exports and erasure."""
