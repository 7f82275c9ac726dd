"""What a warehouse keeps of people's words: which columns hold them, redacting them, and forgetting them."""
