"""Three arithmetics that evaluate a Gaussian mean, and the records in which generated code hands it to them."""
