"""The real model, downloaded by name."""

import logging
import shutil

from huggingface_hub import constants, hf_hub_download

from host_core.testing import StandInServer, call, channel

LAUNCH = "The launch has been moved to Friday"


async def test_a_send_is_found_by_a_paraphrase(agent, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    caplog.set_level(logging.INFO, "mcpl_host")
    tools = {"send_message": "sent"}
    agent.servers.append(StandInServer("tg", [channel("c")], name="telegram", tools=tools))
    agent.settings = {}
    await agent.start("telegram")
    await agent.hears("Bring the spare battery", "Who left soup in the fridge?", "It rains again")
    await agent.does(call("tg--send_message", chat_id=7, message=LAUNCH))
    while "still being downloaded" in (await agent.result(query="rocket")).text:
        pass
    found = await agent.finds("which day does our rocket lift off?", minScore=0.3)
    assert found == [f"[send_message] {LAUNCH}"]
    assert "model_quantized.onnx: 100% of 23.0 MB" in caplog.text


async def test_a_folder_is_used_once_it_holds_a_model(agent, tmp_path):
    agent.settings = {"folder": "minilm", "onnx_file": "model.onnx"}
    await agent.start()
    minutes = "The committee reviewed the accounts and approved the budget. " * 40
    await agent.hears(f"{minutes}{'Our dog ran off in the park and we cannot find him. ' * 4}")
    result = await agent.result(query="lost pet")
    assert result.is_error and "no tokenizer.json" in result.text

    (folder := tmp_path / "minilm").mkdir()
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"), folder)
    (folder / "model.onnx").write_text("not a model")
    assert "could not be loaded" in (await agent.result(query="lost pet")).text

    weights = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    shutil.copy(weights, folder / "model.onnx")
    (snippet,) = await agent.finds("lost pet", limit=1)
    assert "Our dog ran off" in snippet
