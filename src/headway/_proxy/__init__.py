"""The guard on the path between an agent and its model.

`gateway`, `exchange` and `relay` decide what happens to a request and its response, and know no server. `server`
puts them behind aiohttp, and `frameworks.litellm` inside LiteLLM.
"""
