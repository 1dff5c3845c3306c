"""How to compute a definition: the steps, the state that they produce, and its loop nests."""
