"""Running compiled code: loading it, checking arguments, lending threads and memory."""
