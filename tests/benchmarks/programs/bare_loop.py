"""A baseline: the smallest possible agent on OpenAI's SDK. It stores nothing."""

import asyncio

from chat import SETTINGS, converse, start
from openai import AsyncOpenAI


async def main():
    client = AsyncOpenAI(base_url=SETTINGS["base_url"], api_key="none")
    messages = [{"role": "system", "content": "You are in a chat."}]

    async def answer(text):
        messages.append({"role": "user", "content": text})
        chunks = await client.chat.completions.create(
            model="instant", messages=messages, tools=SETTINGS["tools"], stream=True
        )
        reply = "".join([c.delta.content or "" async for chunk in chunks for c in chunk.choices])
        messages.append({"role": "assistant", "content": reply})
        return reply

    servers = [start(command) for command in SETTINGS["servers"]]
    await converse(servers[0], answer)


asyncio.run(main())
