"""What every task shares: its declaration, its measurements, its results and their verdicts."""
