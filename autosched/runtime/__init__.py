"""Running compiled code: loading it, checking arguments, providing threads and memory."""
