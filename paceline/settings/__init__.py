"""Turns what the user typed, saved and chose into one validated `RunConfig`."""
