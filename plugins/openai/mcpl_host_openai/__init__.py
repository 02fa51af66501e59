"""OpenAI and OpenAI-compatible models for mcpl-host."""

from contextlib import AbstractAsyncContextManager

from host_core import Model, ModelProvider, ModelSettings, hookimpl


@hookimpl
def mcpl_models() -> list[ModelProvider]:
    return [ModelProvider("openai", _open)]


def _open(settings: ModelSettings) -> AbstractAsyncContextManager[Model]:
    # The SDK is slow to import, so only a host that picks this provider pays for it.
    from mcpl_host_openai.model import open_model

    return open_model(settings)
