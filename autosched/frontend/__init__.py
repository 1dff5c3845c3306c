"""From a model to a graph: importers, and the definitions of their operators."""
