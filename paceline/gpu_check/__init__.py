"""`make gpu-check`: all that needs a GPU, on a machine with no Ray, Redis or simulator."""
