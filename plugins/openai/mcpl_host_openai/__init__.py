"""The `openai` model provider for mcpl-host, for OpenAI and for compatible servers."""

from contextlib import AbstractAsyncContextManager

from host_core import Model, ModelProvider, ModelSettings, hookimpl

# The settings that `mcpl-host init` writes for this provider.
_STANZA = """\
[model]
provider = "openai"  # its key is read from OPENAI_API_KEY
name = "gpt-5.4"
# base_url = "http://127.0.0.1:8080/v1"  # or llama.cpp, Ollama, vLLM, a gateway
# api = "responses"  # for a newer OpenAI model behind a base_url
"""


@hookimpl
def mcpl_models() -> list[ModelProvider]:
    return [ModelProvider("openai", _open, stanza=_STANZA)]


def _open(settings: ModelSettings) -> AbstractAsyncContextManager[Model]:
    # The SDK is slow to import, so it is imported only when a host uses this provider.
    from mcpl_host_openai.model import open_model

    return open_model(settings)
