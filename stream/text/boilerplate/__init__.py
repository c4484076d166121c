"""Finds the text that a source puts around its documents, such as outlets and footers, and blanks it out."""
