"""The unbiased estimators of pass@k (Chen et al. 2021) and pass^k (Yao et al. 2024)."""

import math


def pass_at(k: int, right: int, attempts: int) -> float:
    """The chance that k of the attempts, drawn without replacement, include a right one."""
    return 1 - math.comb(attempts - right, k) / math.comb(attempts, k)


def pass_all(k: int, right: int, attempts: int) -> float:
    """pass^k: the chance that k of the attempts, drawn without replacement, are all right."""
    return math.comb(right, k) / math.comb(attempts, k)
