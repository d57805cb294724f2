"""Real random networks. Nothing here knows a mean-field formula."""
