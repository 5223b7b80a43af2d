"""Setting the secrets of sources and destinations, trying a sample, and finding out why a request does not verify."""
