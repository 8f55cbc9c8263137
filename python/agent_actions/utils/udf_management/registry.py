from agent_actions import FileUDFResult, udf_tool

__all__ = ["FileUDFResult", "udf_tool"]
