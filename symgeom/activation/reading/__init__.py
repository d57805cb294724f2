"""From whatever the user has, to one expression."""
