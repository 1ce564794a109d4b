"""Building blocks of agents and objectives."""
