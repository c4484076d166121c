"""From counts to a ranked list: pure functions on arrays."""
