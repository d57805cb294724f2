"""Evaluation to any number of digits. Exported modules embed this source, so it imports only mpmath."""
