"""Networks with open dimensions, on requests of mixed sizes."""
