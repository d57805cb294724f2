"""From text to an expression, and from there to smooth pieces, kinks and jumps."""
