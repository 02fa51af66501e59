"""OpenAI and OpenAI-compatible models for mcpl-host."""

from contextlib import AbstractAsyncContextManager

from host_core import Model, ModelProvider, ModelSettings, hookimpl

_STANZA = """\
[model]
provider = "openai"  # its key is read from OPENAI_API_KEY
name = "gpt-5.4"
# base_url = "http://127.0.0.1:8080/v1"  # or llama.cpp, Ollama, vLLM, a gateway
"""


@hookimpl
def mcpl_models() -> list[ModelProvider]:
    return [ModelProvider("openai", _open, stanza=_STANZA)]


def _open(settings: ModelSettings) -> AbstractAsyncContextManager[Model]:
    # The SDK is slow to import, so only a host that picks this provider pays for it.
    from mcpl_host_openai.model import open_model

    return open_model(settings)
