"""Re-exports names under an import path of Agent Actions, which existing tools use."""

from agent_actions import Granularity

__all__ = ["Granularity"]
