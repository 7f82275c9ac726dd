"""What a session spent, and how that is shared among its replies."""
