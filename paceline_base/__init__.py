"""What every package shares: errors, settings sections, names and encodings."""

# Every top-level package that Paceline installs.
PACKAGES = (
    "paceline",
    "paceline_actors",
    "paceline_base",
    "paceline_learner",
    "paceline_replay",
    "paceline_services",
)
