"""Objectives for XGBoost and LightGBM, on the server's Boost."""

from ._objective import Objective

__all__ = ["Objective"]
