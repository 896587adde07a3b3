"""Compares lossd with its peers. Start it with benches/run.sh."""
