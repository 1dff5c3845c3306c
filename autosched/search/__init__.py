"""The search: one task's sketches, the cost model, and the policy that evolves candidates."""

from autosched.process.imports import check_not_hidden

check_not_hidden("cost_model")
