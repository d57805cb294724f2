"""Float64 evaluation with checked accuracy. Exported modules embed this source, so it imports only NumPy and SciPy."""
