"""An agent of Google's Agent Development Kit on the mesh."""

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm
from google.adk.tools.mcp_tool import McpToolset, StreamableHTTPConnectionParams


def make_agent(model: BaseLlm | str, mesh_url: str) -> LlmAgent:
    mesh = McpToolset(connection_params=StreamableHTTPConnectionParams(url=mesh_url))
    return LlmAgent(name="assistant", model=model, tools=[mesh])
