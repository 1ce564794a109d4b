"""Representation objectives, each usable with any agent."""
