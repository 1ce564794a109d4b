"""Simulators behind one Gymnasium interface. Each is imported only when it is used."""
