"""Mathematics as people and papers write it: tokens, their roles, a grammar, and equations."""
