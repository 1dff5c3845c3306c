"""The search: sketches, evolution, the cost model, and which task gets the next round."""
