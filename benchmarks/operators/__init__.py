"""Single operators, beside the fastest library and the limits of the machine."""
