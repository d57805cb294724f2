import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# The tests run side by side, so threads inside each would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
