"""Keyphrases of single documents: a file for each method, and the parts that they share."""
