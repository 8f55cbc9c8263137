from agent_actions import Granularity

__all__ = ["Granularity"]
