"""The shape of a file: reflecting, identifying, padding and comparing it."""
