"""The output check: the data that a candidate runs on, the right answer, and how far from it a result may be."""
