"""A FastMCP server with one of each thing that a server can offer: python library.py PORT."""

import sys
from dataclasses import dataclass

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.utilities.types import Image
from mcp import types

mcp = FastMCP("library", instructions="Look a book up before you borrow it.")


@dataclass
class Book:
    title: str
    year: int


@dataclass
class Reader:
    name: str


@mcp.tool(annotations={"readOnlyHint": True})
def oldest(books: list[Book]) -> Book:
    """Pick the oldest of some books."""
    if not books:
        raise ToolError("there are no books")
    return min(books, key=lambda book: book.year)


@mcp.tool
def cover() -> Image:
    """Show a book's cover."""
    return Image(data=bytes(range(256)), format="png")


@mcp.tool
async def count_shelves(ctx: Context) -> int:
    """Count the shelves, one by one."""
    for shelf in (1, 2, 3):
        await ctx.report_progress(shelf, 3)
    return 3


@mcp.tool
async def borrow(ctx: Context) -> str | types.InputRequiredResult:
    """Borrow a book, after saying who you are."""
    question = "Who is borrowing?"
    if ctx.request_context.protocol_version < "2026-07-28":
        return f"lent to {(await ctx.elicit(question, Reader)).data.name}"
    if ctx.input_responses:
        return f"lent to {ctx.input_responses['reader'].content['name']}"
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    form = types.ElicitRequestFormParams(message=question, requested_schema=schema)
    return types.InputRequiredResult(input_requests={"reader": types.ElicitRequest(params=form)})


@mcp.prompt
def review(title: str) -> str:
    """Ask for a review."""
    return f"Review {title}."


@mcp.resource("library://hours")
def hours() -> str:
    """The opening hours."""
    return "9 to 17"


@mcp.resource("library://books/{title}")
def book(title: str) -> str:
    """The text of a book."""
    return f"The text of {title}"


mcp.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False, log_level="warning")
