"""Predicts a program's running time from the features of its statements.

A plain library: it knows no tensors and no processes. Only `cost_model.boosted` imports XGBoost.
"""

from cost_model.batch import Batch

__all__ = ["Batch"]
