"""Networks, agents, objectives and updates. Imports no simulator."""
