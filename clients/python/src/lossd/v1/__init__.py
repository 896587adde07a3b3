"""The generated messages of lossd.v1."""
