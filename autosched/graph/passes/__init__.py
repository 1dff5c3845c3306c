"""One file a pass, in the order of `graph.lower.simplify`. They match structure, never a name or a weight's value."""
