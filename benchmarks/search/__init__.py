"""How fast the search is, and what each of its parts is worth."""
