"""Tests in real JupyterLab. A package, so that its server stops when its last test ends."""
