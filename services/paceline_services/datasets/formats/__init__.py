"""The formats of robot learners, whose observations have names."""
