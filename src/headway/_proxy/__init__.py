"""The guard on the path between an agent and its model.

`exchange` and `relay` decide what happens to a request and its response, and know no server and no API. `guarded`
puts them on HTTP behind `server`, and `frameworks.litellm` puts them inside LiteLLM.
"""
