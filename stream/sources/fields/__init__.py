"""Finds the fields of a record. Each record is judged alone, so no batching and no restart can change the result."""
