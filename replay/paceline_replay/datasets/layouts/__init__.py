"""Other projects' ways of storing episodes."""
