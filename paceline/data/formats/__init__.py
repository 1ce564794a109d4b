"""Other projects' formats of episodes. `readers.py` lists those that can be imported."""
