"""What is remembered: words, N-gram counts, the window and checkpoints."""
