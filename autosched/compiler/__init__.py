"""From a user's model to its tasks, and to a network that runs."""
