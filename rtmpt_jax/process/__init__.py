"""The RT-MPT family: trees whose processes take exponential times (Option 1 of the paper)."""
