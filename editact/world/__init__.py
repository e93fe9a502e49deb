"""The other kind of world model, which predicts what an action will bring."""

from editact.world.simulator import Simulator

__all__ = ["Simulator"]
