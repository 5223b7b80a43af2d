"""How a spreadsheet writes its values, and whether a row says the same as an event."""
