"""Starts or joins Ray, and places processes on its nodes."""
