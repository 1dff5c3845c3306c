"""An analytic estimate of each statement's time, for all rows of a population at once."""
