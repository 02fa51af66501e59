from support import sends_in_effect


async def test_its_server_gets_these_rows_and_no_others(mcpl_rig):
    assert await sends_in_effect(mcpl_rig, "discord-mcpl") == {
        "send_message": ("content", True),
        "reply_message": ("content", True),
        "send_dm": ("content", True),
        "edit_message": ("content", False),
    }
