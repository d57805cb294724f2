"""Evaluation for frameworks that trace. Exported JAX and PyTorch modules embed this source."""
