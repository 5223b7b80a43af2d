"""What every operator's command shares: its stack, its plan, a preview that cannot write, and its errors."""
