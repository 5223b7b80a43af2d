"""What the functions do with an event: `receive`, `admit`, `dispatch`, `publish` and `settle`."""
