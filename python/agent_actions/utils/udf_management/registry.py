"""Re-exports names under an import path of Agent Actions, which existing tools use."""

from agent_actions import FileUDFResult, udf_tool

__all__ = ["FileUDFResult", "udf_tool"]
