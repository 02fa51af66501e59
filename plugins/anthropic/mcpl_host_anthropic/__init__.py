"""The `anthropic` model provider for mcpl-host."""

from contextlib import AbstractAsyncContextManager

from host_core import Model, ModelProvider, ModelSettings, hookimpl

# The settings that `mcpl-host init` writes for this provider.
_STANZA = """\
[model]
provider = "anthropic"  # its key is read from ANTHROPIC_API_KEY
name = "claude-sonnet-4-6"
"""


@hookimpl
def mcpl_models() -> list[ModelProvider]:
    return [ModelProvider("anthropic", _open, stanza=_STANZA)]


def _open(settings: ModelSettings) -> AbstractAsyncContextManager[Model]:
    # The SDK is slow to import, so it is imported only when a host uses this provider.
    from mcpl_host_anthropic.model import open_model

    return open_model(settings)
