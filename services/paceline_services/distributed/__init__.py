"""The Ray runner: one process for each role, under a supervisor."""
