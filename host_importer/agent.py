"""Converts a recipe's `agent`, which also names its model and its routing."""

import re

from host_importer.fields import Fields, Table

_PROVIDERS: dict[str, Table] = {
    "anthropic": {"provider": "anthropic"},
    "openai-responses": {"provider": "openai"},
    "openrouter": {
        "provider": "openai",
        "base_url": "https://openrouter.ai/api/v1",
        "api_key": "${OPENROUTER_API_KEY}",
    },
}
_DEFAULT_PROVIDER, _DEFAULT_MODEL = "anthropic", "claude-opus-4-6"
_MODES = ("locus", "explicit", "hybrid", "disabled")
_REASONS = {
    "strategy": "mcpl-host folds its context into summaries in one way only",
    "timezone": "times are shown to the model in UTC",
}


def convert_agent(recipe: Fields) -> Table:
    agent = recipe.object("agent")
    name = agent.text("name") or recipe.text("name")
    tables: Table = {"agent": _given(name=name or None, system_prompt=_prompt(agent))}
    if model := _model(agent):
        tables["model"] = model
    if agent.peek("proseRouting") in _MODES:
        tables["speech"] = {"routing": agent.text("proseRouting")}
    agent.leave_the_rest(_REASONS | {"proseRouting": f"the modes are {', '.join(_MODES)}"})
    return tables


def _prompt(agent: Fields) -> str | None:
    prompt = agent.text("systemPrompt") or ""
    if re.fullmatch(r"https?://\S+", prompt.strip()):
        agent.leave("systemPrompt", "it is an address. Paste the text there into `system_prompt`")
        return None
    to_mend = {
        "${": "a ${VARIABLE} in it is no longer filled in",
        "mcpl--": "tools are now named SERVER--TOOL, with no mcpl-- before them",
    }
    if found := [why for mark, why in to_mend.items() if mark in prompt]:
        agent.leave("systemPrompt", f"it is copied, but {', and '.join(found)}")
    return prompt or None


def _model(agent: Fields) -> Table | None:
    provider = (agent.text("provider") or _DEFAULT_PROVIDER).strip().lower()
    name = agent.text("model") or (_DEFAULT_MODEL if provider == _DEFAULT_PROVIDER else None)
    if provider not in _PROVIDERS or not name:
        why = "it names no model" if provider in _PROVIDERS else f"no plugin provides {provider!r}"
        agent.leave("provider", f"{why}, so fill in [model] yourself")
        for key in ("model", "maxTokens", "contextBudgetTokens"):
            if key in agent or (key == "model" and name):
                agent.leave(key, "its provider was not carried over")
        return None
    return _PROVIDERS[provider] | _given(
        name=name,
        context_tokens=agent.number("contextBudgetTokens"),
        max_output_tokens=agent.number("maxTokens"),
        options=_options(agent, provider) or None,
    )


def _options(agent: Fields, provider: str) -> Table:
    if provider == "anthropic":
        thinking = agent.object("thinking")
        if thinking.take("enabled") is not True:
            return {}
        kind, budget = thinking.text("type"), None
        if kind != "adaptive" and (budget := thinking.number("budgetTokens")) is None:
            kind = "adaptive"
        asked = _given(
            type=kind or "enabled", budget_tokens=budget, display=thinking.text("display")
        )
        thinking.leave_the_rest()
        return {"thinking": asked}
    if provider == "openai-responses":
        responses = agent.object("responses")
        effort, tier = responses.text("reasoningEffort"), responses.text("serviceTier")
        responses.leave_the_rest()
        return _given(reasoning={"effort": effort} if effort else None, service_tier=tier)
    return {}


def _given(**settings: object) -> Table:
    return {key: value for key, value in settings.items() if value is not None}
