"""Requests as encoded messages and replies as results, whoever answers them."""
