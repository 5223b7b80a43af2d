"""Finds what is stored, for any command: events, dead letters, deliveries, and the versions of an event."""
