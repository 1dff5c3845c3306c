"""The search: sketches, evolution, the cost model, and which task gets the next round."""

from autosched.process.imports import check_not_hidden

check_not_hidden("cost_model")
