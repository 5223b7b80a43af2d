"""What an operator sends again, skips, admits again, corrects or discards."""
