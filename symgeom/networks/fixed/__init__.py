"""Fixed points, the edge of chaos, and the corrections there at finite width."""
