import matplotlib
import scipy.linalg  # noqa: F401  its BLAS must be loaded to be limited
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
threadpool_limits(1)  # the tests themselves already use every core

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=8,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
