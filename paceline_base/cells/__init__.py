"""Stores and loads cell modules, which hold the code of a notebook for every process."""
