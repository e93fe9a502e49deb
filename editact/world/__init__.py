"""Simulated environments, in which a model predicts each tool call's result and nothing runs."""

from editact.world.simulator import Simulator

__all__ = ["Simulator"]
