"""Long runs that try to break a tuner, or to make it grow."""
