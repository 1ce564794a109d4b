"""From what the user typed, saved and chose, to one validated `RunConfig`."""
