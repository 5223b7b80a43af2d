"""What the functions do with a request: receive, admit or dead-letter it, and then dispatch, publish and settle it."""
