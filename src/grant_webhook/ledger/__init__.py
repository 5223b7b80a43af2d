"""The ledger: the entries that events make, their totals, and messages that carry only an entry."""
