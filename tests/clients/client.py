"""Usage: client.py CALLS COMMAND [ARGUMENT...]. Prints the server's tool names and each call's result."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main():
    calls, command, *arguments = sys.argv[1:]
    async with Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ))) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(name, values) for name, values in json.loads(calls)]
    results = [result.model_dump(mode="json", by_alias=True) for result in results]
    print(json.dumps({"tools": tools, "results": results}))


asyncio.run(asyncio.wait_for(main(), 120))
