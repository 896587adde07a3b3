"""A Flower app in which three parties train one model, and each keeps its rows."""
