"""`--workers`: the tokenizing and the N-gram table, shared out among Ray actors."""
