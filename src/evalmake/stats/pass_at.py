"""The unbiased estimator of pass@k (Chen et al. 2021)."""

import math


def pass_at(k: int, right: int, attempts: int) -> float:
    """The chance that k of the attempts, drawn without replacement, include a right one."""
    return 1 - math.comb(attempts - right, k) / math.comb(attempts, k)
