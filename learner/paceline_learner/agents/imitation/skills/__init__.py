"""PRISE's skills: strings of action codes."""
