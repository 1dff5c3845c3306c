"""One file a pass, in the order of `graph.lower.simplify`. They match structure, and never a layer's name."""
