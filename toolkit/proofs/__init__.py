"""Measurements of what a real model does with its inputs."""
