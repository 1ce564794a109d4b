"""The loops that carry a run from its plan to its end."""
