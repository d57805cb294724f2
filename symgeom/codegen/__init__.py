"""From a derived law to Python source, and from that source to a function."""
