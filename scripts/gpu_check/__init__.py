"""`make gpu-check`: all that needs a GPU, even on a machine with no network."""
