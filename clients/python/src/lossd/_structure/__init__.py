"""Series, incomplete matrices and clouds of points."""
