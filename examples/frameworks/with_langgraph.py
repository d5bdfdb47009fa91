"""A LangGraph agent on the mesh."""

from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain_core.language_models import BaseChatModel


async def ask(model: BaseChatModel | str, mesh_url: str, question: str) -> str:
    async with MCPAdapter(mesh_url) as mesh:
        agent = create_agent(model, await mesh.list_tools())
        state = await agent.ainvoke({"messages": [{"role": "user", "content": question}]})
    return str(state["messages"][-1].text)
