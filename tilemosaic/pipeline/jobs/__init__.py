"""`run`, `resume` and `add`: what was asked, and what is stale."""
