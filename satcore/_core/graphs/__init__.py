"""Strongly connected components and maximum mean cycles."""
